#include "launcher/mounts/mount.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/restriction.h"
#include "plan/plan.h"

uint64_t
mount_attributes(uint32_t flags)
{
	return MOUNT_ATTR_NOSUID | (flags & PLAN_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
	       (flags & PLAN_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
	       (flags & PLAN_NO_EXEC ? MOUNT_ATTR_NOEXEC : 0);
}

int
mount_make(const char *type, const struct mount_option *options, uint64_t attributes)
{
	AUTO_CLOSE int context = fsopen(type, FSOPEN_CLOEXEC);
	int mount;

	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
		return -errno;
	for (; options && options->key; options++)
		if (fsconfig(context, FSCONFIG_SET_STRING, options->key, options->value, 0) < 0)
			return -errno;
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	mount = fsmount(context, FSMOUNT_CLOEXEC, attributes);
	return mount < 0 ? -errno : mount;
}

/* The kernel wants the new mount to treat access times as the host's /proc does. */
int
mount_make_proc(uint64_t attributes)
{
	static const uint64_t times[] = { MOUNT_ATTR_RELATIME, MOUNT_ATTR_NOATIME,
					  MOUNT_ATTR_STRICTATIME };
	int mount = -EPERM;

	FOR_EACH(time, times)
		if (mount == -EPERM)
			mount = mount_make("proc", NULL, attributes | *time);
	return mount;
}

int
mount_copy(int source, uint64_t attributes)
{
	const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
	AUTO_CLOSE int mount = open_tree(source, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct mount_attr change = { .attr_set = attributes };

	if (mount < 0 || mount_setattr(mount, "", whole, &change, sizeof(change)) < 0)
		return -errno;
	return fd_take(&mount);
}

int
mount_attach(int mount, int directory, const char *path)
{
	unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | (*path ? 0 : MOVE_MOUNT_T_EMPTY_PATH);

	return move_mount(mount, "", directory, path, flags) < 0 ? -errno : 0;
}

int
mount_is_same_place(int a, int b)
{
	struct statx first, second;

	if (statx(a, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &first) < 0 ||
	    statx(b, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &second) < 0)
		return -errno;
	return first.stx_mnt_id == second.stx_mnt_id && first.stx_ino == second.stx_ino;
}

int
mount_pivot(int root)
{
	if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
		return error_set(-errno, "cannot enter the sandbox's root: %m.");
	return 0;
}

int
mount_detach_old_root(void)
{
	if (umount2(".", MNT_DETACH) < 0)
		return error_set(-errno, "cannot leave the host's root: %m.");
	return 0;
}

int
mount_explain_staging(int status)
{
	if (status == -ENOENT)
		return error_set(status,
				 "cannot mount the sandbox's root: there is no " MOUNT_STAGING
				 ". Start Osabox with a whole /proc, as with ProcSubset=all.");
	if (status == -ENOSYS)
		return error_set(status,
				 "this kernel lacks the mount calls of Linux 5.15. Upgrade it.");
	return status < 0 ? restriction_explain(status, "mount the sandbox's root") : 0;
}
