/* Fills an empty tmpfs with the plan's mounts, and makes it the root. */
#include "launcher/native/root.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"
#include "launcher/native/cover.h"
#include "launcher/native/stages.h"

/* Where the tree hangs until pivot_root: a directory that every host has and no plan needs. */
#define STAGING "/proc/fs"

static int
plant_tmpfs(struct mounts *tree, int directory, const char *path, int *planted)
{
	const struct plan_mount empty = { PLAN_TMPFS, PLAN_WRITABLE, tree->custom ? 01777 : 0755,
					  .size = LIMIT_NONE };

	*planted = root_make_tmpfs(tree, &empty);
	TRY(*planted);
	return move_mount(*planted, "", directory, path, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

/*
 * A bind of the host's root would bring the tree along, unless it hangs below an unbindable mount.
 */
static int
plant_custom(struct mounts *tree)
{
	struct mount_attr unbindable = { .propagation = MS_UNBINDABLE };
	AUTO_CLOSE int stage = -1;
	AUTO_CLOSE int root = -1;

	TRY(plant_tmpfs(tree, AT_FDCWD, STAGING, &stage));
	if (mount_setattr(stage, "", AT_EMPTY_PATH, &unbindable, sizeof(unbindable)) < 0 ||
	    mkdirat(stage, "backstage", 0755) < 0)
		return -errno;
	TRY(plant_tmpfs(tree, stage, "backstage", &tree->backstage));
	if (mkdirat(tree->backstage, "newroot", 0755) < 0)
		return -errno;
	root = fd_open(tree->backstage, "newroot", O_PATH, 0, 0);
	tree->root = root < 0 ? root : mounts_copy(root, 0);
	TRY(tree->root);
	return move_mount(tree->root, "", tree->backstage, "newroot", MOVE_MOUNT_F_EMPTY_PATH) < 0
		       ? -errno
		       : 0;
}

/*
 * Unless it is private, a mount that the host makes later appears, writable, in a read-only bind.
 */
static int
plant(struct mounts *tree, const struct plan *plan)
{
	tree->custom = plan->custom ? plan : NULL;
	if (mount(NULL, "/", NULL, MS_REC | (tree->custom ? MS_SLAVE : MS_PRIVATE), NULL) < 0)
		return -errno;
	return tree->custom ? plant_custom(tree)
			    : plant_tmpfs(tree, AT_FDCWD, STAGING, &tree->root);
}

static int
plant_or_explain(struct mounts *tree, const struct plan *plan)
{
	int status = plant(tree, plan);

	if (status == -ENOENT)
		return error_set(status,
				 "cannot mount the sandbox's root: there is no " STAGING
				 ". Start Osabox with a whole /proc, as with ProcSubset=all.");
	if (status == -ENOSYS)
		return error_set(status,
				 "this kernel lacks the mount calls of Linux 5.15. Upgrade it.");
	return status < 0 ? namespaces_refused(status, "mount the sandbox's root") : 0;
}

int
root_fill(struct mounts *tree, const struct plan *plan)
{
	return plant_or_explain(tree, plan) ?: root_add_steps(tree, plan);
}

int
root_seal(const struct mounts *tree)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	cover_finish(tree);
	return mount_setattr(tree->root, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0
		       ? -errno
		       : 0;
}

int
root_renew_proc(void)
{
	AUTO_CLOSE int proc = mounts_make_proc(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	int status = MIN(proc, 0);

	if (status == 0 && move_mount(proc, "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		status = -errno;
	if (status < 0)
		return error_set(status, "cannot mount a fresh /proc: %m.%s",
				 status == -EPERM ? ROOT_COVERED_PROC : "");
	return 0;
}

static int
cannot_enter(void)
{
	return error_set(-errno, "cannot enter the sandbox's root: %m.");
}

static int
pivot(struct mounts *tree)
{
	if ((tree->custom ? custom_close_directories(tree, -1) : root_seal(tree)) < 0 ||
	    fchdir(tree->root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
		return cannot_enter();
	return 0;
}

int
root_enter(struct mounts *tree, struct setup *setup)
{
	int status = pivot(tree);

	setup->fds[RUN_FD_PROXY_SOCKET] = tree->socket;
	mounts_free(tree);
	return status;
}

int
root_detach_host(void)
{
	return umount2(".", MNT_DETACH) < 0 ? cannot_enter() : 0;
}

int
root_build(struct setup *setup)
{
	struct mounts tree = MOUNTS_EMPTY;

	tree.heeds_modes = setup->within && setup->plan->custom;
	return root_fill(&tree, setup->plan) ?: root_enter(&tree, setup) ?: root_detach_host();
}
