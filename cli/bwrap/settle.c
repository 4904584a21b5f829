/* What can be decided only once every option is read. */
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/bwrap/bwrap.h"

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
	bool unshared = bwrap->plan.custom->namespaces & CLONE_NEWUSER;
	bool disabled = bwrap->plan.custom->traits & CUSTOM_DISABLE_USERNS;
	bool blocked = bwrap->fds[BWRAP_FD_USERNS_BLOCK] >= 0;
	bool joined = bwrap->fds[CUSTOM_FD_USERNS] >= 0;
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
check_needs(const struct plan *plan)
{
	const struct plan_custom *custom = plan->custom;
	bool mapped = custom->namespaces & CLONE_NEWUSER || custom->fds[CUSTOM_FD_USERNS] >= 0;
	bool first = custom->traits & CUSTOM_AS_PID_1;
	const struct rule rules[] = {
		{ !mapped && plan->uid != getuid(),
		  "Specifying --uid requires --unshare-user or --userns" },
		{ !mapped && plan->gid != getgid(),
		  "Specifying --gid requires --unshare-user or --userns" },
		{ custom->hostname && !(custom->namespaces & CLONE_NEWUTS),
		  "Specifying --hostname requires --unshare-uts" },
		{ first && !(custom->namespaces & CLONE_NEWPID),
		  "Specifying --as-pid-1 requires --unshare-pid" },
		{ first && custom->lock_files.count,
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
settle_namespaces(const struct bwrap *bwrap)
{
	struct plan_custom *custom = bwrap->plan.custom;
	bool try_user =
		bwrap->tried & CLONE_NEWUSER || bwrap->plan.limits[LIMIT_TASKS] != LIMIT_NONE;

	/* A limit holds only where every process can be found, and ended. */
	if (plan_has_limits(&bwrap->plan))
		custom->namespaces |= CLONE_NEWPID;
	if (custom->fds[CUSTOM_FD_USERNS] < 0 &&
	    (getuid() != 0 || (try_user && has_user_namespaces())))
		custom->namespaces |= CLONE_NEWUSER;
	if (bwrap->tried & CLONE_NEWCGROUP && access("/proc/self/ns/cgroup", F_OK) == 0)
		custom->namespaces |= CLONE_NEWCGROUP;
}

static void
settle_descriptors(struct bwrap *bwrap)
{
	struct plan_custom *custom = bwrap->plan.custom;

	memcpy(custom->fds, bwrap->fds, sizeof(custom->fds));
	if (bwrap->fds[BWRAP_FD_SECCOMP] >= 0)
		*ARENA_APPEND(&bwrap->plan.arena, custom->filters) = bwrap->fds[BWRAP_FD_SECCOMP];
	if (bwrap->fds[BWRAP_FD_USERNS_BLOCK] >= 0)
		custom->traits |= CUSTOM_MAPPED_OUTSIDE;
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
settle_directory(struct plan *plan, const char *pwd)
{
	AUTO_FREE char *current = getcwd(NULL, 0);

	/* One that has been removed must not be taken for any other. */
	plan->workdir = arena_copy(&plan->arena, current ?: "/dev/null");
	if (plan->chdir)
		return;
	plan->chdir = arena_copy(&plan->arena, is_current_directory(pwd) ? pwd : current ?: "");
	plan->custom->traits |= CUSTOM_SEEK_DIRECTORY;
}

int
settle_plan(struct bwrap *bwrap, char **command)
{
	struct plan *plan = &bwrap->plan;

	if (bwrap->perms != BWRAP_UNSET)
		say("--perms has no effect as the last option");
	if (bwrap->size != BWRAP_UNSET)
		say("--size has no effect as the last option");
	settle_descriptors(bwrap);
	settle_namespaces(bwrap);
	TRY(check_needs(plan));
	mounts_settle(plan);
	settle_directory(plan, environment_settle(bwrap));
	for (char **word = command; *word; word++)
		strings_add(&plan->arena, &plan->argv, *word);
	return 0;
}
