/* The kinds of step that only a custom plan has. */
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"

static const char *
path_of(struct mounts *tree, int fd)
{
	return arena_printf(&tree->arena, "/proc/self/fd/%d", fd);
}

/* What the caller has open belongs to its mount namespace. We find the same file in ours. */
static int
reopen(struct mounts *tree, int fd)
{
	AUTO_CLOSE int ours = -1;
	char path[PATH_MAX] = "";
	struct stat before, after;

	if (readlink(path_of(tree, fd), path, sizeof(path) - 1) < 0)
		return -errno;
	ours = path[0] == '/' ? fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_MAGICLINKS) : -ENOENT;
	TRY(ours);
	if (fstat(fd, &before) < 0 || fstat(ours, &after) < 0)
		return -errno;
	return before.st_dev == after.st_dev && before.st_ino == after.st_ino ? fd_take(&ours)
									      : -ESTALE;
}

int
custom_copy_source(struct mounts *tree, int source, uint64_t attributes)
{
	int mount = mounts_copy(source, attributes);
	AUTO_CLOSE int ours = -1;

	if (mount != -EINVAL)
		return mount;
	ours = reopen(tree, source);
	return ours < 0 ? mounts_fail(tree, MOUNTS_SOURCE, ours) : mounts_copy(ours, attributes);
}

/*
 * We may hold capabilities that the caller has not, so none of its bytes go to the kernel's files.
 */
int
custom_copy_data(struct mounts *tree, const struct plan_mount *step, int file)
{
	int source = custom_use_fd(step->fd), status = MIN(source, 0);
	char chunk[32 << 10];
	struct statfs system;

	if (fstatfs(file, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
	    system.f_type == SYSFS_MAGIC)
		status = -EPERM;
	for (ssize_t length; status == 0 && (length = read(source, chunk, sizeof(chunk))) != 0;)
		status = length > 0       ? fd_write_all(file, chunk, length)
			 : errno == EINTR ? 0
					  : -errno;
	return mounts_fail(tree, MOUNTS_DATA, status);
}

int
custom_add_mqueue(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int mount = mounts_make("mqueue", NULL, 0);

	TRY(mount);
	return mounts_attach_at(tree, mount, step->target, S_IFDIR | 0755, 0);
}

static const char *
new_name(struct mounts *tree, const char *kind)
{
	return arena_printf(&tree->arena, "%s-%u", kind, tree->names++);
}

int
custom_add_data(struct mounts *tree, const struct plan_mount *step)
{
	const char *name = new_name(tree, "data");
	AUTO_CLOSE int file =
		fd_open(tree->backstage, name, O_WRONLY | O_CREAT | O_EXCL, step->mode, 0);
	AUTO_CLOSE int mount = -1;

	TRY(file);
	TRY(custom_copy_data(tree, step, file));
	mount = mounts_copy(file, mounts_attributes(step));
	TRY(mount);
	fd_close(&file); /* a file that is open for writing cannot be executed */
	TRY(mounts_attach_at(tree, mount, step->target, S_IFREG | 0444, 0));
	return unlinkat(tree->backstage, name, 0) < 0 ? -errno : 0;
}

/* Layers are named by descriptor, so no path needs quoting. */
static void
note_layer(struct mounts *tree, enum plan_mount_kind kind, int fd)
{
	struct arena *arena = &tree->arena;
	const char *path = path_of(tree, fd);

	if (kind == PLAN_LAYER)
		tree->lower = tree->lower ? arena_printf(arena, "%s:%s", path, tree->lower) : path;
	else
		tree->upper = arena_printf(arena, "%s%s=%s,", tree->upper ?: "",
					   kind == PLAN_UPPER ? "upperdir" : "workdir", path);
	*ARENA_APPEND(arena, tree->layers) = fd;
}

int
custom_add_layer(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int given = fd_open(AT_FDCWD, step->source, O_PATH, 0, 0);
	int fd = given < 0 ? given : reopen(tree, given);

	TRY(mounts_fail(tree, MOUNTS_SOURCE, fd));
	note_layer(tree, step->kind, fd);
	return 0;
}

static int
make_backstage_directory(struct mounts *tree, const char *name)
{
	return mkdirat(tree->backstage, name, 0755) < 0
		       ? -errno
		       : fd_open(tree->backstage, name, O_PATH, 0, 0);
}

/*
 * fsconfig() takes no value beyond 256 bytes, and so few layers. With no upper one it is read-only.
 */
static int
mount_overlay(struct mounts *tree)
{
	const char *name = new_name(tree, "overlay");
	AUTO_CLOSE int place = make_backstage_directory(tree, name);

	TRY(place);
	tree->options = arena_printf(&tree->arena, "%slowerdir=%s,userxattr", tree->upper ?: "",
				     tree->lower ?: "");
	if (strlen(tree->options) >= (size_t)getpagesize())
		return -E2BIG;
	if (mount("overlay", path_of(tree, place), "overlay", MS_NOSUID | MS_NODEV, tree->options) <
	    0)
		return -errno;
	return fd_open(tree->backstage, name, O_PATH, 0, 0);
}

int
custom_add_overlay(struct mounts *tree, const struct plan_mount *step)
{
	bool temporary = (step->flags & PLAN_WRITABLE) && !tree->upper;
	AUTO_CLOSE int mount = -1;

	for (enum plan_mount_kind kind = PLAN_UPPER; temporary && kind <= PLAN_WORK; kind++) {
		int fd = make_backstage_directory(tree, new_name(tree, "layer"));

		TRY(fd);
		note_layer(tree, kind, fd);
	}
	mount = mount_overlay(tree);
	FOR_EACH_IN(layer, tree->layers)
		fd_close(layer);
	tree->layers.count = 0;
	tree->lower = tree->upper = NULL;
	TRY(mount);
	return mounts_attach_at(tree, mount, step->target, S_IFDIR | 0755, 0);
}

/* Adds a step. A new directory that its owner could not fill stays open to it for now. */
int
custom_add_open(struct mounts *tree, const struct plan_mount *step,
		int (*add)(struct mounts *tree, const struct plan_mount *step))
{
	bool closed = tree->heeds_modes && (step->mode & S_IRWXU) != S_IRWXU;
	AUTO_CLOSE int old =
		closed && step->kind == PLAN_DIRECTORY ? mounts_open(tree, step->target, 0, 0) : -1;
	struct plan_mount open = *step;
	int fd;

	if (!closed || old >= 0 || (step->kind != PLAN_DIRECTORY && step->kind != PLAN_TMPFS))
		return add(tree, step);
	open.mode |= S_IRWXU;
	TRY(add(tree, &open));
	fd = mounts_open(tree, step->target, O_NOFOLLOW | O_DIRECTORY, 0);
	TRY(fd);
	*ARENA_APPEND(&tree->arena, tree->closures) = (struct mounts_closure){ fd, step->mode };
	return 0;
}

static uint64_t
mount_of(int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
	return status.stx_mnt_id;
}

int
custom_close_directories(struct mounts *tree, int mount)
{
	FOR_EACH_IN(closure, tree->closures) {
		if (closure->fd < 0 || (mount >= 0 && mount_of(closure->fd) != mount_of(mount)))
			continue;
		if (chmod(path_of(tree, closure->fd), closure->mode) < 0)
			return -errno;
		fd_close(&closure->fd);
	}
	return 0;
}

int
custom_make_read_only(struct mounts *tree, const struct plan_mount *step)
{
	struct mount_attr change = { .attr_set = mounts_attributes(&(struct plan_mount){ 0 }) };
	AUTO_CLOSE int fd = mounts_open(tree, step->target, O_NOFOLLOW, 0);

	TRY(mounts_fail(tree, MOUNTS_ENTRY, fd));
	TRY(mounts_check_type(tree, fd, 0));
	TRY(custom_close_directories(tree, fd));
	return mount_setattr(fd, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0 ? -errno : 0;
}

int
custom_guard(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd = mounts_open(tree, step->target, O_NOFOLLOW, 0);
	AUTO_CLOSE int mount = -1;

	/* With a limit, always: root could raise its pid_max there. */
	if (fd >= 0 && !plan_has_limits(tree->custom) && faccessat(fd, "", W_OK, AT_EMPTY_PATH) < 0)
		return errno == EACCES || errno == EROFS ? 0 : -errno;
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	mount = mounts_copy(fd, mounts_attributes(&(struct plan_mount){ 0 }));
	TRY(mount);
	return mounts_attach(tree, mount, fd);
}

int
custom_chmod(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd = mounts_open(tree, step->target, O_NOFOLLOW, 0);

	TRY(mounts_fail(tree, MOUNTS_ENTRY, fd));
	if (mounts_check_type(tree, fd, 0) < 0)
		return mounts_fail(tree, MOUNTS_STEP, -EOPNOTSUPP);
	return chmod(path_of(tree, fd), step->mode) < 0 ? -errno : 0;
}
