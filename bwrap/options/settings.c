/* The options whose place among the mounts does not matter. */
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "bwrap/options/bwrap.h"
#include "policy/policy.h"

static int
parse_number(const char *what, const char *text, int *number)
{
	char *end;
	long long value = strtoll(text, &end, 10);

	if (end == text || *end || value < 0 || value > INT_MAX)
		return error_set(-EINVAL, "Invalid %s: %s", what, text);
	*number = (int)value;
	return 0;
}

int
parse_fd(const char *text, int *fd)
{
	return parse_number("fd", text, fd);
}

void
release_fd(struct bwrap *bwrap, int fd)
{
	close(fd);
	if (fd <= STDERR_FILENO && fd_reserve_standard() > 0)
		bwrap->closed |= 1 << fd;
}

static const char *
copy_operand(struct bwrap *bwrap, const struct use *use)
{
	return arena_copy(&bwrap->arena, use->operands[0]);
}

int
take_argv0(struct bwrap *bwrap, const struct use *use)
{
	if (bwrap->plan.argv0)
		return error_set(-EINVAL, "--argv0 used multiple times");
	bwrap->plan.argv0 = copy_operand(bwrap, use);
	return 0;
}

int
take_chdir(struct bwrap *bwrap, const struct use *use)
{
	bwrap->command->chdir = copy_operand(bwrap, use);
	return 0;
}

int
take_hostname(struct bwrap *bwrap, const struct use *use)
{
	bwrap->plan.hostname = copy_operand(bwrap, use);
	return 0;
}

static bool
has_selinux(void)
{
	struct statfs system;

	return statfs("/sys/fs/selinux", &system) == 0 && (uint32_t)system.f_type == SELINUX_MAGIC;
}

int
take_label(struct bwrap *bwrap, const struct use *use)
{
	struct bwrap_plan *plan = &bwrap->plan;
	bool of_files = use->detail;

	if (!has_selinux())
		return error_set(-ENOTSUP, "labeling not supported on this system");
	*(of_files ? &plan->file_label : &plan->exec_label) = copy_operand(bwrap, use);
	return 0;
}

int
take_lock_file(struct bwrap *bwrap, const struct use *use)
{
	strings_add(&bwrap->arena, &bwrap->plan.lock_files, use->operands[0]);
	return 0;
}

int
take_unshare(struct bwrap *bwrap, const struct use *use)
{
	bwrap->plan.namespaces |= use->detail;
	return 0;
}

int
take_unshare_try(struct bwrap *bwrap, const struct use *use)
{
	bwrap->tried |= use->detail;
	return 0;
}

int
take_unshare_all(struct bwrap *bwrap, UNUSED const struct use *use)
{
	bwrap->plan.namespaces |= CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS;
	bwrap->tried |= CLONE_NEWUSER | CLONE_NEWCGROUP;
	return 0;
}

int
take_share_net(struct bwrap *bwrap, UNUSED const struct use *use)
{
	bwrap->plan.namespaces &= ~CLONE_NEWNET;
	return 0;
}

int
take_trait(struct bwrap *bwrap, const struct use *use)
{
	bwrap->plan.traits |= use->detail;
	return 0;
}

int
take_die_with_parent(struct bwrap *bwrap, UNUSED const struct use *use)
{
	bwrap->plan.traits |= BWRAP_DIE_WITH_PARENT;
	return parent_tie();
}

int
take_id(struct bwrap *bwrap, const struct use *use)
{
	bool of_group = use->detail;
	int id;

	TRY(parse_number(of_group ? "gid" : "uid", use->operands[0], &id));
	*(of_group ? &bwrap->sandbox->gid : &bwrap->sandbox->uid) = id;
	return 0;
}

int
take_fd(struct bwrap *bwrap, const struct use *use)
{
	return parse_fd(use->operands[0], &bwrap->fds[use->detail]);
}

int
take_seccomp(struct bwrap *bwrap, const struct use *use)
{
	if (bwrap->plan.filters.count)
		return error_set(-EINVAL, "--seccomp cannot be combined with --add-seccomp-fd");
	return parse_fd(use->operands[0], &bwrap->fds[BWRAP_FD_SECCOMP]);
}

int
take_added_seccomp(struct bwrap *bwrap, const struct use *use)
{
	if (bwrap->fds[BWRAP_FD_SECCOMP] >= 0)
		return error_set(-EINVAL, "--add-seccomp-fd cannot be combined with --seccomp");
	return parse_fd(use->operands[0], ARENA_APPEND(&bwrap->arena, bwrap->plan.filters));
}

int
take_limit(struct bwrap *bwrap, const struct use *use)
{
	int status = policy_parse_limit(use->detail, use->operands[0],
					&bwrap->sandbox->limits[use->detail]);

	return status < 0 ? error_set(status, "%s: %s", use->name, error_text()) : 0;
}

int
take_via(struct bwrap *bwrap, const struct use *use)
{
	for (enum launcher_via via = 0; via < LAUNCHER_VIA_COUNT; via++) {
		if (same(use->operands[0], launcher_via_names[via])) {
			bwrap->via = via;
			return 0;
		}
	}
	return error_set(-EINVAL, "--via takes auto, direct or helper, not %s", use->operands[0]);
}
