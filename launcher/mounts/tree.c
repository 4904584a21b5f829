#include "launcher/mounts/tree.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/socket.h"

int
tree_own(struct mount_tree *tree, int mount)
{
	struct stat status;

	if (fstat(mount, &status) < 0)
		return -errno;
	*ARENA_APPEND(&tree->arena, tree->own) = status.st_dev;
	return 0;
}

bool
tree_is_own(const struct mount_tree *tree, int fd)
{
	struct stat status;

	if (fstat(fd, &status) == 0)
		FOR_EACH_IN(device, tree->own)
			if (*device == status.st_dev)
				return true;
	return false;
}

int
tree_lookup(const struct mount_tree *tree, const char *path, int flags, uint64_t resolve)
{
	return fd_open(tree->root, path, O_PATH | flags, 0,
		       RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | resolve);
}

/* NOLINTBEGIN(misc-no-recursion): once for each missing part of a path */
int
tree_parent(struct mount_tree *tree, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/');
	AUTO_CLOSE int fd = -1;
	size_t length;
	char *parent;

	if (!slash || !slash[1])
		return -EINVAL;
	*name = slash + 1;
	length = MAX(slash - path, 1);
	if (tree->parent >= 0 && strlen(tree->parent_path) == length &&
	    memcmp(tree->parent_path, path, length) == 0)
		return tree->parent;

	parent = arena_copy_bytes(&tree->arena, path, length);
	fd = tree_ensure(tree, parent, S_IFDIR | 0755, 0);
	TRY(fd);
	if (!tree_is_own(tree, fd))
		return -EXDEV;
	fd_close(&tree->parent);
	tree->parent = fd_take(&fd);
	tree->parent_path = parent;
	return tree->parent;
}

int
tree_ensure(struct mount_tree *tree, const char *path, mode_t mode, uint64_t resolve)
{
	const char *name = NULL;
	int parent, fd = tree_lookup(tree, path, 0, resolve);

	if (fd != -ENOENT)
		return fd;
	parent = tree_parent(tree, path, &name);
	TRY(parent);
	TRY(path_make_entry(parent, name, mode));
	return fd_open(parent, name, O_PATH, 0, RESOLVE_NO_SYMLINKS);
}
/* NOLINTEND(misc-no-recursion) */

int
tree_attach(struct mount_tree *tree, int mount, int target)
{
	int on_root = mount_is_same_place(tree->root, target);

	if (on_root != 0)
		return on_root < 0 ? on_root : -EINVAL;
	fd_close(&tree->parent); /* it may be covered now */
	return mount_attach(mount, target, "");
}

int
tree_attach_at(struct mount_tree *tree, int mount, const char *path, mode_t mode, uint64_t resolve)
{
	const char *name = NULL;
	int parent = resolve ? -1 : tree_parent(tree, path, &name);
	AUTO_CLOSE int target = -1;

	/* An entry just made is safe to name: move_mount() follows no link that takes its place. */
	if (parent >= 0 && path_make_entry(parent, name, mode) == 0)
		return mount_attach(mount, parent, name);
	target = tree_ensure(tree, path, mode, resolve);
	TRY(target);
	return tree_attach(tree, mount, target);
}

int
tree_bind_quickly(struct mount_tree *tree, const struct plan_mount *step, mode_t type)
{
	struct mount_attr change = { .attr_set = mount_attributes(step->flags) };
	const char *name = NULL;
	int parent = tree_parent(tree, step->target, &name);

	if (parent < 0 ||
	    path_make_entry(parent, name, S_ISDIR(type) ? S_IFDIR | 0755 : S_IFREG | 0444) < 0)
		return -EEXIST;
	if (fchdir(parent) < 0 || mount(step->source, name, NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    mount_setattr(parent, name, AT_RECURSIVE, &change, sizeof(change)) < 0)
		return -errno;
	return 0;
}

/* bind() takes no directory descriptor, and nothing else of init's uses the current directory. */
int
tree_listen(struct mount_tree *tree, const char *path)
{
	const char *name = NULL;
	int parent = tree_parent(tree, path, &name);

	TRY(parent);
	return fchdir(parent) < 0 ? -errno : socket_listen(name);
}

void
tree_release(struct mount_tree *tree)
{
	fd_close(&tree->root);
	fd_close(&tree->parent);
	arena_free(&tree->arena);
}
