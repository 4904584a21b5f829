/* Each kind of step that a plan can have, as a table. */
#include <inttypes.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"
#include "launcher/native/cover.h"
#include "launcher/native/root.h"

/* A file costs the kernel memory even when it is empty. */
#define BYTES_PER_INODE 4096
#define FEWEST_INODES 1024

static int
attach(struct mounts *tree, const struct plan_mount *step, int mount, bool directory)
{
	bool exact = (step->flags & PLAN_RESOLVED) && same(step->source, step->target);

	return mounts_attach_at(tree, mount, step->target,
				directory ? S_IFDIR | 0755 : S_IFREG | 0444,
				exact ? RESOLVE_NO_SYMLINKS : 0);
}

static int
open_source(const struct plan_mount *step)
{
	int given;

	if (!(step->flags & PLAN_FROM_FD))
		return fd_open(AT_FDCWD, step->source, O_PATH, 0,
			       step->flags & PLAN_RESOLVED ? RESOLVE_NO_SYMLINKS : 0);
	given = custom_use_fd(step->fd);
	return given < 0 ? -ENOENT : fcntl(given, F_DUPFD_CLOEXEC, 0);
}

static int
bind_descriptor(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int source = open_source(step);
	AUTO_CLOSE int mount = -1;
	struct stat status;

	if ((step->flags & PLAN_OPTIONAL) &&
	    (source == -ENOENT || (source == -EACCES && !tree->custom)))
		return 0;
	TRY(mounts_fail(tree, MOUNTS_SOURCE, source));
	if (fstat(source, &status) < 0)
		return -errno;
	mount = tree->custom ? custom_copy_source(tree, source, mounts_attributes(step))
			     : mounts_copy(source, mounts_attributes(step));
	TRY(mount);
	return attach(tree, step, mount, S_ISDIR(status.st_mode));
}

/* What neither a caller nor a grant chose is the system's. */
static int
add_bind(struct mounts *tree, const struct plan_mount *step)
{
	struct stat source;
	int status = -EEXIST;

	if (!tree->custom && !(step->flags & (PLAN_RESOLVED | PLAN_WRITABLE)) &&
	    step->source[0] == '/' && stat(step->source, &source) == 0)
		status = mounts_bind_quickly(tree, step, source.st_mode);
	return status == -EEXIST ? bind_descriptor(tree, step) : status;
}

/* The watch of a custom plan cannot see into a tmpfs, so none gets more than the memory limit. */
int
root_make_tmpfs(struct mounts *tree, const struct plan_mount *step)
{
	const struct plan *custom = tree->custom;
	uint64_t size = MIN(step->size, custom ? custom->limits[LIMIT_MEMORY] : LIMIT_NONE);
	struct mounts_option options[5] = { { "mode",
					      arena_printf(&tree->arena, "%o", step->mode) } };
	struct mounts_option *next = options + 1;
	AUTO_CLOSE int mount = -1;

	if (size != LIMIT_NONE) /* 0 would mean no limit */
		*next++ = (struct mounts_option){ "size", arena_printf(&tree->arena, "%" PRIu64,
								       MAX(size, 1)) };
	if (size != LIMIT_NONE && !custom)
		*next++ = (struct mounts_option){
			"nr_inodes", arena_printf(&tree->arena, "%" PRIu64,
						  MAX(size / BYTES_PER_INODE, FEWEST_INODES))
		};
	if (custom && custom->custom->file_label)
		*next = (struct mounts_option){ "context", custom->custom->file_label };
	mount = mounts_make("tmpfs", options, mounts_attributes(step));
	TRY(mount);
	TRY(mounts_own(tree, mount));
	return fd_take(&mount);
}

static int
add_tmpfs(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int mount = root_make_tmpfs(tree, step);

	TRY(mount);
	return attach(tree, step, mount, true);
}

static int
add_proc(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int mount = mounts_make_proc(mounts_attributes(step));

	TRY(mount);
	return attach(tree, step, mount, true);
}

static int
add_devpts(struct mounts *tree, const struct plan_mount *step)
{
	/* Terminals come from a pool that the whole host shares. */
	const struct mounts_option options[] = {
		{ "mode", "620" },
		{ "ptmxmode", "666" },
		{ tree->custom ? NULL : "max", "256" },
		{ 0 },
	};
	AUTO_CLOSE int mount = mounts_make("devpts", options, mounts_attributes(step));

	TRY(mount);
	return attach(tree, step, mount, true);
}

static int
add_directory(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd =
		tree->custom ? mounts_ensure_exactly(tree, step->target, S_IFDIR | step->mode)
			     : mounts_ensure(tree, step->target, S_IFDIR | step->mode, 0);

	return MIN(fd, 0);
}

static int
add_file(struct mounts *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, step->target, &name);
	AUTO_CLOSE int fd = -1;

	TRY(parent);
	fd = fd_open(parent, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, step->mode,
		     RESOLVE_NO_SYMLINKS | (tree->custom ? 0 : RESOLVE_NO_XDEV));
	TRY(fd);
	if (tree->custom)
		return custom_copy_data(tree, step, fd);
	return fd_write_all(fd, step->source, strlen(step->source));
}

static int
add_symlink(struct mounts *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, step->target, &name);
	char text[PATH_MAX];
	ssize_t length;

	TRY(parent);
	if (symlinkat(step->source, parent, name) == 0)
		return 0;
	if (errno != EEXIST)
		return -errno;
	length = readlinkat(parent, name, text, sizeof(text) - 1);
	text[MAX(length, 0)] = '\0';
	return length > 0 && same(text, step->source) ? 0 : -EEXIST;
}

static int
add_socket(struct mounts *tree, const struct plan_mount *step)
{
	fd_close(&tree->socket);
	tree->socket = mounts_listen(tree, step->target, SOCK_STREAM);
	return MIN(tree->socket, 0);
}

static const struct {
	int (*add)(struct mounts *tree, const struct plan_mount *step);
	const char *verb;
} kinds[PLAN_MOUNT_KIND_COUNT] = {
	[PLAN_BIND] = { add_bind, "bind" },
	[PLAN_TMPFS] = { add_tmpfs, "mount a tmpfs at" },
	[PLAN_PROC] = { add_proc, "mount a fresh" },
	[PLAN_DEVPTS] = { add_devpts, "mount a fresh" },
	[PLAN_DIRECTORY] = { add_directory, "make the directory" },
	[PLAN_FILE] = { add_file, "write" },
	[PLAN_SYMLINK] = { add_symlink, "make the link" },
	[PLAN_SOCKET] = { add_socket, "listen at" },
	[PLAN_PROTECT] = { cover_apply, "protect" },
	[PLAN_PIN] = { cover_apply, "pin" },
	[PLAN_HIDE] = { cover_apply, "hide" },
	[PLAN_MQUEUE] = { custom_add_mqueue },
	[PLAN_DATA] = { custom_add_data },
	[PLAN_LAYER] = { custom_add_layer },
	[PLAN_UPPER] = { custom_add_layer },
	[PLAN_WORK] = { custom_add_layer },
	[PLAN_OVERLAY] = { custom_add_overlay },
	[PLAN_READ_ONLY] = { custom_make_read_only },
	[PLAN_GUARD] = { custom_guard },
	[PLAN_CHMOD] = { custom_chmod },
};

static const char *
advice(const struct plan_mount *step, int code)
{
	if (step->kind == PLAN_PROC && code == -EPERM)
		return ROOT_COVERED_PROC;
	if (code == -ELOOP)
		return " A part of that path is a symlink, or became one after it was checked. "
		       "Remove the link.";
	if (code == -EXDEV)
		return " That would create a file in one of the host's directories. Create it "
		       "there first.";
	if (code == -EACCES)
		return " Make every directory on the way to it searchable (chmod u+x).";
	return "";
}

static mode_t
parent_mode(mode_t mode)
{
	return 0700 | (mode & 0070 ? 0050 : 0) | (mode & 0007 ? 0005 : 0);
}

int
root_add_steps(struct mounts *tree, const struct plan *plan)
{
	for (; tree->steps < plan->mounts.count; tree->steps++) {
		const struct plan_mount *step = &plan->mounts.items[tree->steps];
		int status;

		if (tree->custom)
			tree->parent_mode =
				parent_mode(step->flags & PLAN_CLOSED_PARENTS ? 0 : step->mode);
		status = custom_add_open(tree, step, kinds[step->kind].add);
		if (status < 0 && tree->custom)
			return custom_explain(tree, step, status);
		if (status < 0)
			return error_set(status, "cannot %s %s: %m.%s", kinds[step->kind].verb,
					 step->kind == PLAN_BIND ? step->source : step->target,
					 advice(step, status));
	}
	return 0;
}
