/* What can be decided only once every option is read. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/listing.h"
#include "bwrap/options/bwrap.h"

struct rule {
	bool broken;
	const char *message;
};

static int
first_broken(const struct rule *rules, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (rules[i].broken)
			return error_set(-EINVAL, "%s", rules[i].message);
	return 0;
}

/* Only a user namespace that was asked for outright counts here, as in bwrap. */
int
settle_conflicts(const struct bwrap *bwrap)
{
	bool unshared = bwrap->plan.namespaces & CLONE_NEWUSER;
	bool disabled = bwrap->plan.traits & BWRAP_DISABLE_USERNS;
	bool blocked = bwrap->fds[BWRAP_FD_USERNS_BLOCK] >= 0;
	bool joined = bwrap->fds[BWRAP_FD_USERNS] >= 0;
	const struct rule rules[] = {
		{ blocked && !unshared, "--userns-block-fd requires --unshare-user" },
		{ blocked && bwrap->fds[BWRAP_FD_INFO] < 0,
		  "--userns-block-fd requires --info-fd" },
		{ joined && unshared, "--userns is not compatible with --unshare-user" },
		{ joined && bwrap->tried & CLONE_NEWUSER,
		  "--userns is not compatible with --unshare-user-try" },
		{ disabled && !unshared, "--disable-userns requires --unshare-user" },
		{ disabled && blocked,
		  "--disable-userns is not compatible with --userns-block-fd" },
	};

	return first_broken(rules, COUNT_OF(rules));
}

static int
check_needs(const struct sandbox_plan *sandbox, const struct bwrap_plan *plan)
{
	bool mapped = plan->namespaces & CLONE_NEWUSER || plan->fds[BWRAP_FD_USERNS] >= 0;
	bool first = plan->traits & BWRAP_AS_PID_1;
	const struct rule rules[] = {
		{ !mapped && sandbox->uid != getuid(),
		  "Specifying --uid requires --unshare-user or --userns" },
		{ !mapped && sandbox->gid != getgid(),
		  "Specifying --gid requires --unshare-user or --userns" },
		{ plan->hostname && !(plan->namespaces & CLONE_NEWUTS),
		  "Specifying --hostname requires --unshare-uts" },
		{ first && !(plan->namespaces & CLONE_NEWPID),
		  "Specifying --as-pid-1 requires --unshare-pid" },
		{ first && plan->lock_files.count,
		  "Specifying --as-pid-1 and --lock-file is not permitted" },
	};

	return first_broken(rules, COUNT_OF(rules));
}

static bool
has_user_namespaces(void)
{
	char most[32];

	if (access("/proc/self/ns/user", F_OK) < 0)
		return false;
	return fd_read_file(AT_FDCWD, "/proc/sys/user/max_user_namespaces", most, sizeof(most)) <=
		       0 ||
	       most[0] != '0';
}

static void
settle_namespaces(struct bwrap *bwrap)
{
	struct bwrap_plan *plan = &bwrap->plan;
	bool try_user =
		bwrap->tried & CLONE_NEWUSER || bwrap->sandbox->limits[LIMIT_TASKS] != LIMIT_NONE;

	/* A limit holds only where every process can be found, and ended. */
	if (plan_has_limits(bwrap->sandbox))
		plan->namespaces |= CLONE_NEWPID;
	if (plan->fds[BWRAP_FD_USERNS] < 0 &&
	    (getuid() != 0 || (try_user && has_user_namespaces())))
		plan->namespaces |= CLONE_NEWUSER;
	if (bwrap->tried & CLONE_NEWCGROUP && access("/proc/self/ns/cgroup", F_OK) == 0)
		plan->namespaces |= CLONE_NEWCGROUP;
}

static void
settle_descriptors(struct bwrap *bwrap)
{
	struct bwrap_plan *plan = &bwrap->plan;

	memcpy(plan->fds, bwrap->fds, sizeof(plan->fds));
	if (bwrap->fds[BWRAP_FD_SECCOMP] >= 0)
		*ARENA_APPEND(&bwrap->arena, plan->filters) = bwrap->fds[BWRAP_FD_SECCOMP];
	if (bwrap->fds[BWRAP_FD_USERNS_BLOCK] >= 0)
		plan->traits |= BWRAP_MAPPED_OUTSIDE;
}

static bool
is_current_directory(const char *path)
{
	struct stat named, current;

	return path && stat(path, &named) == 0 && stat(".", &current) == 0 &&
	       named.st_dev == current.st_dev && named.st_ino == current.st_ino;
}

/* Inside, the directory is sought by the caller's shell's name for it, symlinks and all. */
static void
settle_directory(struct bwrap *bwrap, const char *pwd)
{
	AUTO_FREE char *current = getcwd(NULL, 0);

	/* One that has been removed must not be taken for any other. */
	bwrap->sandbox->workdir = arena_copy(&bwrap->arena, current ?: "/dev/null");
	if (bwrap->command->chdir)
		return;
	bwrap->command->chdir = arena_copy(&bwrap->arena, is_current_directory(pwd) ? pwd : current ?: "");
	bwrap->plan.traits |= BWRAP_SEEK_DIRECTORY;
}

int
settle_plan(struct bwrap *bwrap, char **command)
{
	if (bwrap->perms != BWRAP_UNSET)
		say("--perms has no effect as the last option");
	if (bwrap->size != BWRAP_UNSET)
		say("--size has no effect as the last option");
	settle_descriptors(bwrap);
	settle_namespaces(bwrap);
	TRY(check_needs(bwrap->sandbox, &bwrap->plan));
	if (bwrap->via == LAUNCHER_VIA_HELPER && geteuid() == 0)
		return error_set(-EPERM,
				 "the helper never makes a command root. Leave out --via helper.");
	mounts_settle(&bwrap->plan);
	settle_directory(bwrap, environment_settle(bwrap));
	for (char **word = command; *word; word++)
		strings_add(&bwrap->arena, &bwrap->command->argv, *word);
	bwrap->command->timeout_ms = bwrap->sandbox->limits[LIMIT_TIMEOUT];
	return 0;
}

int
settle_open_descriptors(struct bwrap *bwrap)
{
	AUTO_LISTING DIR *listing = opendir("/proc/self/fd");

	if (!listing)
		return error_set(-errno, "Can't open /proc: %m");
	for (const struct dirent *entry; (entry = readdir(listing));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && fcntl(fd, F_GETFD) == 0)
			*ARENA_APPEND(&bwrap->arena, bwrap->plan.open) = fd;
	}
	return 0;
}
