#include "launcher/native/mounts.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/socket.h"

int
mounts_fail(struct mounts *tree, enum mounts_fault fault, int status)
{
	if (status < 0)
		tree->fault = fault;
	return status;
}

uint64_t
mounts_attributes(const struct plan_mount *step)
{
	return MOUNT_ATTR_NOSUID | (step->flags & PLAN_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
	       (step->flags & PLAN_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
	       (step->flags & PLAN_NO_EXEC ? MOUNT_ATTR_NOEXEC : 0);
}

int
mounts_make(const char *type, const struct mounts_option *options, uint64_t attributes)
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
mounts_make_proc(uint64_t attributes)
{
	static const uint64_t times[] = { MOUNT_ATTR_RELATIME, MOUNT_ATTR_NOATIME,
					  MOUNT_ATTR_STRICTATIME };
	int mount = -EPERM;

	FOR_EACH(time, times)
		if (mount == -EPERM)
			mount = mounts_make("proc", NULL, attributes | *time);
	return mount;
}

int
mounts_copy(int source, uint64_t attributes)
{
	const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
	AUTO_CLOSE int mount = open_tree(source, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct mount_attr change = { .attr_set = attributes };

	if (mount < 0 || mount_setattr(mount, "", whole, &change, sizeof(change)) < 0)
		return -errno;
	return fd_take(&mount);
}

int
mounts_own(struct mounts *tree, int mount)
{
	struct stat status;

	if (fstat(mount, &status) < 0)
		return -errno;
	*ARENA_APPEND(&tree->arena, tree->own) = status.st_dev;
	return 0;
}

bool
mounts_is_own(const struct mounts *tree, int fd)
{
	struct stat status;

	if (fstat(fd, &status) == 0)
		FOR_EACH_IN(device, tree->own)
			if (*device == status.st_dev)
				return true;
	return false;
}

int
mounts_open(const struct mounts *tree, const char *path, int flags, uint64_t resolve)
{
	return fd_open(tree->root, path, O_PATH | flags, 0,
		       RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve);
}

static int
make_entry(int parent, const char *name, mode_t mode)
{
	if (S_ISDIR(mode))
		return mkdirat(parent, name, mode & ALLPERMS) < 0 ? -errno : 0;
	return mknodat(parent, name, mode, 0) < 0 ? -errno : 0;
}

/* NOLINTBEGIN(misc-no-recursion): once for each missing part of a path */
int
mounts_parent(struct mounts *tree, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	AUTO_CLOSE int fd = -1;
	size_t length;
	char *parent;

	if (!slash || (!slash[1] && !tree->custom))
		return -EINVAL;
	*name = slash[1] ? slash + 1 : ".";
	length = MAX(slash - path, 1);
	if (tree->parent >= 0 && strlen(tree->parent_path) == length &&
	    memcmp(tree->parent_path, path, length) == 0)
		return tree->parent;

	parent = arena_copy_bytes(&tree->arena, path, length);
	fd = mounts_ensure(tree, parent, S_IFDIR | tree->parent_mode, 0);
	TRY(mounts_fail(tree, MOUNTS_PARENT, fd));
	if (!tree->custom && !mounts_is_own(tree, fd))
		return -EXDEV;
	fd_close(&tree->parent);
	tree->parent = fd_take(&fd);
	tree->parent_path = parent;
	return tree->parent;
}

int
mounts_ensure(struct mounts *tree, const char *path, mode_t mode, uint64_t resolve)
{
	const char *name = NULL;
	int parent, fd = mounts_open(tree, path, S_ISDIR(mode) && tree->custom ? O_DIRECTORY : 0,
				     resolve);

	if (fd != -ENOENT)
		return fd;
	parent = mounts_parent(tree, path, &name);
	TRY(parent);
	fd = make_entry(parent, name, mode);
	/* It is "." or "..", a link that leads nowhere, or another's work just now. */
	if (fd == -EEXIST && tree->custom)
		return mounts_open(tree, path, O_DIRECTORY, 0);
	return fd ?: fd_open(parent, name, O_PATH, 0, RESOLVE_NO_SYMLINKS);
}
/* NOLINTEND(misc-no-recursion) */

int
mounts_check_type(struct mounts *tree, int fd, mode_t mode)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (S_ISLNK(status.st_mode))
		return mounts_fail(tree, MOUNTS_TYPE, -ELOOP);
	if (mode && S_ISDIR(mode) != S_ISDIR(status.st_mode))
		return mounts_fail(tree, MOUNTS_TYPE, S_ISDIR(mode) ? -ENOTDIR : -EISDIR);
	return 0;
}

int
mounts_ensure_exactly(struct mounts *tree, const char *path, mode_t mode)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, path, &name), status;
	AUTO_CLOSE int fd = -1;

	TRY(parent);
	status = make_entry(parent, name, mode);
	fd = status < 0 && status != -EEXIST ? status : mounts_open(tree, path, O_NOFOLLOW, 0);
	TRY(mounts_fail(tree, MOUNTS_ENTRY, fd));
	TRY(mounts_check_type(tree, fd, mode));
	return fd_take(&fd);
}

static int
is_root(const struct mounts *tree, int fd)
{
	struct statx root, status;

	if (statx(tree->root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &root) < 0 ||
	    statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status) < 0)
		return -errno;
	return status.stx_mnt_id == root.stx_mnt_id && status.stx_ino == root.stx_ino;
}

int
mounts_attach(struct mounts *tree, int mount, int target)
{
	int on_root = is_root(tree, target);

	TRY(on_root);
	if (on_root && !tree->custom)
		return -EINVAL;
	fd_close(&tree->parent); /* it may be covered now */
	if (move_mount(mount, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) <
	    0)
		return -errno;
	/* A lookup that starts at the old root would miss what now covers it. */
	return on_root && dup3(mount, tree->root, O_CLOEXEC) < 0 ? -errno : 0;
}

int
mounts_attach_at(struct mounts *tree, int mount, const char *path, mode_t mode, uint64_t resolve)
{
	const char *name = NULL;
	int parent = resolve ? -1 : mounts_parent(tree, path, &name);
	AUTO_CLOSE int target = -1;

	/* An entry just made is safe to name: move_mount() follows no link that takes its place. */
	if (parent >= 0 && make_entry(parent, name, mode) == 0)
		return move_mount(mount, "", parent, name, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno
											: 0;
	target = tree->custom ? mounts_ensure_exactly(tree, path, mode)
			      : mounts_ensure(tree, path, mode, resolve);
	TRY(target);
	return mounts_attach(tree, mount, target);
}

int
mounts_bind_quickly(struct mounts *tree, const struct plan_mount *step, mode_t type)
{
	struct mount_attr change = { .attr_set = mounts_attributes(step) };
	const char *name = NULL;
	int parent = mounts_parent(tree, step->target, &name);

	if (parent < 0 ||
	    make_entry(parent, name, S_ISDIR(type) ? S_IFDIR | 0755 : S_IFREG | 0444) < 0)
		return -EEXIST;
	if (fchdir(parent) < 0 || mount(step->source, name, NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    mount_setattr(parent, name, AT_RECURSIVE, &change, sizeof(change)) < 0)
		return -errno;
	return 0;
}

/* bind() takes no directory descriptor, and nothing else of init's uses the current directory. */
int
mounts_listen(struct mounts *tree, const char *path, int type)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, path, &name);

	TRY(parent);
	return fchdir(parent) < 0 ? -errno : socket_listen_as(name, type);
}

void
mounts_free(struct mounts *tree)
{
	fd_close(&tree->root);
	fd_close(&tree->parent);
	fd_close(&tree->backstage);
	arena_free(&tree->arena);
}
