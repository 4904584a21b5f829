/* Fills an empty tmpfs with the plan's mounts, and makes it the root. */
#include "launcher/native/root.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/native/cover.h"
#include "launcher/native/stages.h"

/* Where the tree hangs until pivot_root: a directory that every host has and no plan needs. */
#define STAGING "/proc/fs"

/* A file costs the kernel memory even when it is empty. */
#define BYTES_PER_INODE 4096
#define FEWEST_INODES 1024

static uint64_t
attributes_of(const struct plan_mount *step)
{
	return MOUNT_ATTR_NOSUID | (step->flags & PLAN_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
	       (step->flags & PLAN_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
	       (step->flags & PLAN_NO_EXEC ? MOUNT_ATTR_NOEXEC : 0);
}

static int
attach(struct mounts *tree, const struct plan_mount *step, int mount, bool directory)
{
	bool exact = (step->flags & PLAN_RESOLVED) && same(step->source, step->target);

	return mounts_attach_at(tree, mount, step->target,
				directory ? S_IFDIR | 0755 : S_IFREG | 0444,
				exact ? RESOLVE_NO_SYMLINKS : 0);
}

static int
add_bind(struct mounts *tree, const struct plan_mount *step)
{
	uint64_t resolve = step->flags & PLAN_RESOLVED ? RESOLVE_NO_SYMLINKS : 0;
	AUTO_CLOSE int source = fd_open(AT_FDCWD, step->source, O_PATH, 0, resolve);
	AUTO_CLOSE int mount = -1;
	struct stat status;

	if (source < 0)
		return (step->flags & PLAN_OPTIONAL) && (source == -ENOENT || source == -EACCES)
			       ? 0
			       : source;
	if (fstat(source, &status) < 0)
		return -errno;
	mount = mounts_copy(source, attributes_of(step));
	TRY(mount);
	return attach(tree, step, mount, S_ISDIR(status.st_mode));
}

static int
add_tmpfs(struct mounts *tree, const struct plan_mount *step)
{
	char mode[16], size[24], inodes[24];
	const struct mounts_option options[] = {
		{ "mode", mode },
		{ step->size == LIMIT_NONE ? NULL : "size", size },
		{ "nr_inodes", inodes },
		{ 0 },
	};
	AUTO_CLOSE int mount = -1;

	snprintf(mode, sizeof(mode), "%o", step->mode);
	snprintf(size, sizeof(size), "%" PRIu64, MAX(step->size, 1)); /* 0 would mean no limit */
	snprintf(inodes, sizeof(inodes), "%" PRIu64,
		 MAX(step->size / BYTES_PER_INODE, FEWEST_INODES));
	mount = mounts_make("tmpfs", options, attributes_of(step));
	TRY(mount);
	TRY(mounts_own(tree, mount));
	return attach(tree, step, mount, true);
}

static int
add_proc(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int mount = mounts_make_proc(attributes_of(step));

	TRY(mount);
	return attach(tree, step, mount, true);
}

static int
add_devpts(struct mounts *tree, const struct plan_mount *step)
{
	/* Terminals come from a pool that the whole host shares. */
	static const struct mounts_option options[] = {
		{ "mode", "620" },
		{ "ptmxmode", "666" },
		{ "max", "256" },
		{ 0 },
	};
	AUTO_CLOSE int mount = mounts_make("devpts", options, attributes_of(step));

	TRY(mount);
	return attach(tree, step, mount, true);
}

static int
add_directory(struct mounts *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd = mounts_ensure(tree, step->target, S_IFDIR | step->mode, 0);

	return MIN(fd, 0);
}

static int
add_file(struct mounts *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, step->target, &name);
	AUTO_CLOSE int fd = -1;

	TRY(parent);
	fd = fd_open(parent, name, O_WRONLY | O_CREAT | O_TRUNC, step->mode,
		     RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
	TRY(fd);
	return fd_write_all(fd, step->source, strlen(step->source));
}

static int
add_symlink(struct mounts *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = mounts_parent(tree, step->target, &name);

	TRY(parent);
	return symlinkat(step->source, parent, name) < 0 ? -errno : 0;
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
};

static const char *
advice(const struct plan_mount *step, int code)
{
	if (step->kind == PLAN_PROC && code == -EPERM)
		return " The kernel refuses one where parts of the present /proc are covered, as "
		       "in a "
		       "container. Start the container with `--security-opt "
		       "systempaths=unconfined` "
		       "(Docker) or `--security-opt unmask=ALL` (podman), or run Osabox outside "
		       "it.";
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

static int
plant(struct mounts *tree)
{
	static const struct mounts_option options[] = { { "mode", "755" }, { 0 } };
	AUTO_CLOSE int staging = -1;

	/* Or a mount that the host makes later would appear, writable, in a read-only bind. */
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return -errno;
	staging = fd_open(AT_FDCWD, STAGING, O_PATH | O_DIRECTORY, 0, 0);
	TRY(staging);
	tree->root = mounts_make("tmpfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
	TRY(tree->root);
	TRY(mounts_own(tree, tree->root));
	return move_mount(tree->root, "", staging, "",
			  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0
		       ? -errno
		       : 0;
}

int
root_fill(struct mounts *tree, const struct plan *plan)
{
	int status = plant(tree);

	if (status == -ENOSYS)
		return error_set(status,
				 "this kernel lacks the mount calls of Linux 5.15. Upgrade it.");
	if (status < 0)
		return namespaces_refused(status, "mount the sandbox's root");
	FOR_EACH_IN(step, plan->mounts) {
		status = kinds[step->kind].add(tree, step);
		if (status < 0)
			return error_set(status, "cannot %s %s: %m.%s", kinds[step->kind].verb,
					 step->kind == PLAN_BIND ? step->source : step->target,
					 advice(step, status));
	}
	return 0;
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
				 advice(&(struct plan_mount){ .kind = PLAN_PROC }, status));
	return 0;
}

/* Pivoting onto itself leaves the old root mounted on top of the new one, ready to detach. */
static int
enter(const struct mounts *tree)
{
	if (root_seal(tree) < 0 || fchdir(tree->root) < 0 ||
	    syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return error_set(-errno, "cannot enter the sandbox's root: %m.");
	return 0;
}

int
root_build(struct setup *setup)
{
	struct mounts tree = MOUNTS_EMPTY;
	int status = root_fill(&tree, setup->plan) ?: enter(&tree);

	setup->fds[RUN_FD_PROXY_SOCKET] = tree.socket;
	mounts_free(&tree);
	return status;
}
