#include "bwrap/root.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/path.h"
#include "bwrap/descriptors.h"
#include "launcher/mounts/mount.h"

/* The part of a step that failed. */
enum fault {
	FAULT_STEP,
	FAULT_SOURCE,
	FAULT_PARENT,
	FAULT_ENTRY,
	FAULT_TYPE, /* of the target: -ELOOP, -EISDIR or -ENOTDIR */
	FAULT_DATA,
};

struct root {
	const struct setup *setup;
	struct arena arena;
	int fd;
	int backstage;      /* a tmpfs that the command never sees */
	unsigned names;     /* used in it */
	mode_t parent_mode; /* for those that this step makes */
	enum fault fault;
	const char *lower, *upper, *options; /* of the overlay to come */
	struct descriptors layers;
	/* The builder cannot override modes, so directories that it could not fill get theirs last.
	 */
	struct {
		struct closure {
			int fd;
			mode_t mode;
		} * items;
		size_t count;
	} closures;
};

static int
fail(struct root *root, enum fault fault, int status)
{
	if (status < 0)
		root->fault = fault;
	return status;
}

static const char *
path_of(struct root *root, int fd)
{
	return arena_printf(&root->arena, "/proc/self/fd/%d", fd);
}

static int
look_up(const struct root *root, const char *path, int flags)
{
	return fd_open(root->fd, path, O_PATH | flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each missing part of a path */
static int
open_parent(struct root *root, const char *path, const char **name)
{
	const char *slash = strrchr(path, '/'), *last = NULL;
	const char *parent = arena_copy_bytes(&root->arena, path, MAX(slash - path, 1));
	AUTO_CLOSE int above = -1;
	int status = look_up(root, parent, O_DIRECTORY);

	*name = slash[1] ? slash + 1 : ".";
	if (status != -ENOENT)
		return fail(root, FAULT_PARENT, status);
	above = open_parent(root, parent, &last);
	status = above < 0 ? above : path_make_entry(above, last, S_IFDIR | root->parent_mode);
	/* EEXIST: it is "." or "..", a link that leads nowhere, or another's work just now. */
	if (status == 0 || status == -EEXIST)
		status = look_up(root, parent, O_DIRECTORY);
	return fail(root, FAULT_PARENT, status);
}

/* A `mode` of 0 takes anything but a symlink. */
static int
check_type(struct root *root, int fd, mode_t mode)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	if (S_ISLNK(status.st_mode))
		return fail(root, FAULT_TYPE, -ELOOP);
	if (mode && S_ISDIR(mode) != S_ISDIR(status.st_mode))
		return fail(root, FAULT_TYPE, S_ISDIR(mode) ? -ENOTDIR : -EISDIR);
	return 0;
}

/* Opens `path`, first making it with `mode` if it is not there. */
static int
ensure(struct root *root, const char *path, mode_t mode)
{
	const char *name = NULL;
	AUTO_CLOSE int parent = open_parent(root, path, &name), fd = -1;

	TRY(parent);
	fd = path_make_entry(parent, name, mode);
	if (fd == 0 || fd == -EEXIST)
		fd = look_up(root, path, O_NOFOLLOW);
	TRY(fail(root, FAULT_ENTRY, fd));
	TRY(check_type(root, fd, mode));
	return fd_take(&fd);
}

/* Takes `mount`, which may be a negative errno. */
static int
attach(struct root *root, int mount, const char *path, bool directory)
{
	AUTO_CLOSE int taken = mount, target = -1;
	int on_root;

	TRY(taken);
	TRY(target = ensure(root, path, directory ? S_IFDIR | 0755 : S_IFREG | 0444));
	TRY(on_root = mount_is_same_place(root->fd, target));
	TRY(mount_attach(taken, target, ""));
	/* A lookup that starts at the old root would miss what now covers it. */
	return on_root && dup3(taken, root->fd, O_CLOEXEC) < 0 ? -errno : 0;
}

/* What the caller has open belongs to its mount namespace. We find the same file in ours. */
static int
reopen(struct root *root, int fd)
{
	AUTO_CLOSE int ours = -1;
	char path[PATH_MAX] = "";
	struct stat before, after;

	if (readlink(path_of(root, fd), path, sizeof(path) - 1) < 0)
		return -errno;
	ours = path[0] == '/' ? fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_MAGICLINKS) : -ENOENT;
	TRY(ours);
	if (fstat(fd, &before) < 0 || fstat(ours, &after) < 0)
		return -errno;
	return before.st_dev == after.st_dev && before.st_ino == after.st_ino ? fd_take(&ours)
									      : -ESTALE;
}

static int
open_source(const struct step *step)
{
	int given;

	if (!(step->flags & STEP_FROM_FD))
		return fd_open(AT_FDCWD, step->source, O_PATH, 0, 0);
	given = bwrap_use_fd(step->fd);
	return given < 0 ? -ENOENT : fcntl(given, F_DUPFD_CLOEXEC, 0);
}

static int
add_bind(struct root *root, const struct step *step)
{
	AUTO_CLOSE int source = open_source(step), ours = -1;
	struct stat status;
	int mount;

	if ((step->flags & PLAN_OPTIONAL) && source == -ENOENT)
		return 0;
	TRY(fail(root, FAULT_SOURCE, source));
	if (fstat(source, &status) < 0)
		return -errno;
	mount = mount_copy(source, mount_attributes(step->flags));
	if (mount == -EINVAL) {
		TRY(fail(root, FAULT_SOURCE, ours = reopen(root, source)));
		mount = mount_copy(ours, mount_attributes(step->flags));
	}
	return attach(root, mount, step->target, S_ISDIR(status.st_mode));
}

/* The watch cannot see into such a tmpfs, so none gets more than the memory limit. */
static int
make_tmpfs(struct root *root, mode_t mode, uint64_t size)
{
	const char *label = bwrap_plan_of(root->setup)->file_label;
	struct mount_option options[4] = { { "mode", arena_printf(&root->arena, "%o", mode) } };
	struct mount_option *next = options + 1;

	size = MIN(size, root->setup->plan->limits[LIMIT_MEMORY]);
	if (size != LIMIT_NONE) /* 0 would mean no limit */
		*next++ = (struct mount_option){ "size", arena_printf(&root->arena, "%" PRIu64,
								      MAX(size, 1)) };
	if (label)
		*next = (struct mount_option){ "context", label };
	return mount_make("tmpfs", options, mount_attributes(PLAN_WRITABLE));
}

static int
add_file_system(struct root *root, const struct step *step)
{
	static const struct mount_option ptys[] = { { "mode", "620" },
						    { "ptmxmode", "666" },
						    { 0 } };
	uint64_t attributes = mount_attributes(step->flags);
	int mount;

	if (step->kind == STEP_TMPFS)
		mount = make_tmpfs(root, step->mode, step->size);
	else if (step->kind == STEP_PROC)
		mount = mount_make_proc(attributes);
	else if (step->kind == STEP_DEVPTS)
		mount = mount_make("devpts", ptys, attributes);
	else
		mount = mount_make("mqueue", NULL, 0);
	return attach(root, mount, step->target, true);
}

static int
add_directory(struct root *root, const struct step *step)
{
	AUTO_CLOSE int fd = ensure(root, step->target, S_IFDIR | step->mode);

	return MIN(fd, 0);
}

/* We may hold capabilities that the caller lacks, so none of its bytes go to the kernel's files. */
static int
copy_data(struct root *root, const struct step *step, int file)
{
	int source = bwrap_use_fd(step->fd), status = MIN(source, 0);
	char chunk[32 << 10];
	struct statfs system;
	ssize_t length;

	if (fstatfs(file, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
	    system.f_type == SYSFS_MAGIC)
		status = -EPERM;
	while (status == 0 && (length = TEMP_FAILURE_RETRY(read(source, chunk, sizeof(chunk)))))
		status = length > 0 ? fd_write_all(file, chunk, length) : -errno;
	return fail(root, FAULT_DATA, status);
}

static int
add_file(struct root *root, const struct step *step)
{
	const char *name = NULL;
	AUTO_CLOSE int parent = open_parent(root, step->target, &name), fd = -1;

	TRY(parent);
	TRY(fd = fd_open(parent, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, step->mode,
			 RESOLVE_NO_SYMLINKS));
	return copy_data(root, step, fd);
}

static const char *
new_name(struct root *root, const char *kind)
{
	return arena_printf(&root->arena, "%s-%u", kind, root->names++);
}

static int
add_data(struct root *root, const struct step *step)
{
	const char *name = new_name(root, "data");
	AUTO_CLOSE int file =
		fd_open(root->backstage, name, O_WRONLY | O_CREAT | O_EXCL, step->mode, 0);
	int mount;

	TRY(file);
	TRY(copy_data(root, step, file));
	mount = mount_copy(file, mount_attributes(step->flags));
	fd_close(&file); /* a file that is open for writing cannot be executed */
	TRY(attach(root, mount, step->target, false));
	return unlinkat(root->backstage, name, 0) < 0 ? -errno : 0;
}

static int
add_symlink(struct root *root, const struct step *step)
{
	const char *name = NULL;
	AUTO_CLOSE int parent = open_parent(root, step->target, &name);

	return parent < 0 ? parent : path_make_symlink(parent, name, step->source);
}

/* Layers are named by descriptor, so no path needs quoting. */
static void
note_layer(struct root *root, enum step_kind kind, int fd)
{
	struct arena *arena = &root->arena;
	const char *path = path_of(root, fd);

	if (kind == STEP_LAYER)
		root->lower = root->lower ? arena_printf(arena, "%s:%s", path, root->lower) : path;
	else
		root->upper = arena_printf(arena, "%s%s=%s,", root->upper ?: "",
					   kind == STEP_UPPER ? "upperdir" : "workdir", path);
	*ARENA_APPEND(arena, root->layers) = fd;
}

static int
add_layer(struct root *root, const struct step *step)
{
	AUTO_CLOSE int given = fd_open(AT_FDCWD, step->source, O_PATH, 0, 0);
	int fd = given < 0 ? given : reopen(root, given);

	TRY(fail(root, FAULT_SOURCE, fd));
	note_layer(root, step->kind, fd);
	return 0;
}

static int
make_backstage_directory(struct root *root, const char *name)
{
	TRY(path_make_entry(root->backstage, name, S_IFDIR | 0755));
	return fd_open(root->backstage, name, O_PATH, 0, 0);
}

/* By the old call, since fsconfig() takes no value beyond 256 bytes, and so only a few layers. */
static int
mount_overlay(struct root *root)
{
	const char *name = new_name(root, "overlay");
	AUTO_CLOSE int place = make_backstage_directory(root, name);

	TRY(place);
	root->options = arena_printf(&root->arena, "%slowerdir=%s,userxattr", root->upper ?: "",
				     root->lower ?: "");
	if (strlen(root->options) >= (size_t)getpagesize())
		return -E2BIG;
	if (mount("overlay", path_of(root, place), "overlay", MS_NOSUID | MS_NODEV, root->options) <
	    0)
		return -errno;
	return fd_open(root->backstage, name, O_PATH, 0, 0);
}

static int
add_overlay(struct root *root, const struct step *step)
{
	bool temporary = (step->flags & PLAN_WRITABLE) && !root->upper;
	int mount;

	for (enum step_kind kind = STEP_UPPER; temporary && kind <= STEP_WORK; kind++) {
		int fd = make_backstage_directory(root, new_name(root, "layer"));

		TRY(fd);
		note_layer(root, kind, fd);
	}
	mount = mount_overlay(root);
	FOR_EACH_IN(layer, root->layers)
		fd_close(layer);
	root->layers.count = 0;
	root->lower = root->upper = NULL;
	return attach(root, mount, step->target, true);
}

static uint64_t
mount_of(int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
	return status.stx_mnt_id;
}

/* Gives their modes to the directories on `mount`, or to all if it is -1. */
static int
close_directories(struct root *root, int mount)
{
	FOR_EACH_IN(closure, root->closures) {
		if (closure->fd < 0 || (mount >= 0 && mount_of(closure->fd) != mount_of(mount)))
			continue;
		if (chmod(path_of(root, closure->fd), closure->mode) < 0)
			return -errno;
		fd_close(&closure->fd);
	}
	return 0;
}

static int
make_read_only(struct root *root, const struct step *step)
{
	struct mount_attr change = { .attr_set = mount_attributes(0) };
	AUTO_CLOSE int fd = look_up(root, step->target, O_NOFOLLOW);

	TRY(fail(root, FAULT_ENTRY, fd));
	TRY(check_type(root, fd, 0));
	TRY(close_directories(root, fd));
	return mount_setattr(fd, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0 ? -errno : 0;
}

static int
guard(struct root *root, const struct step *step)
{
	AUTO_CLOSE int fd = look_up(root, step->target, O_NOFOLLOW), mount = -1;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	/* With a limit it is always covered, since root could raise its pid_max there. */
	if (!plan_has_limits(root->setup->plan) && faccessat(fd, "", W_OK, AT_EMPTY_PATH) < 0)
		return errno == EACCES || errno == EROFS ? 0 : -errno;
	TRY(mount = mount_copy(fd, mount_attributes(0)));
	return mount_attach(mount, fd, "");
}

static int
change_mode(struct root *root, const struct step *step)
{
	AUTO_CLOSE int fd = look_up(root, step->target, O_NOFOLLOW);

	TRY(fail(root, FAULT_ENTRY, fd));
	if (check_type(root, fd, 0) < 0)
		return fail(root, FAULT_STEP, -EOPNOTSUPP);
	return chmod(path_of(root, fd), step->mode) < 0 ? -errno : 0;
}

static const struct {
	int (*add)(struct root *root, const struct step *step);
	const char *verb;
} kinds[STEP_KIND_COUNT] = {
	[STEP_BIND] = { add_bind },
	[STEP_TMPFS] = { add_file_system, "mount tmpfs on" },
	[STEP_PROC] = { add_file_system, "mount proc on" },
	[STEP_DEVPTS] = { add_file_system, "mount devpts on" },
	[STEP_MQUEUE] = { add_file_system, "mount mqueue on" },
	[STEP_DIRECTORY] = { add_directory },
	[STEP_FILE] = { add_file },
	[STEP_DATA] = { add_data, "create tmpfile for" },
	[STEP_SYMLINK] = { add_symlink, "make symlink at" },
	[STEP_LAYER] = { add_layer },
	[STEP_UPPER] = { add_layer },
	[STEP_WORK] = { add_layer },
	[STEP_OVERLAY] = { add_overlay },
	[STEP_READ_ONLY] = { make_read_only, "remount readonly on" },
	[STEP_GUARD] = { guard, "access" },
	[STEP_CHMOD] = { change_mode },
};

static int
add_step(struct root *root, const struct step *step)
{
	mode_t shared = step->flags & STEP_CLOSED_PARENTS ? 0 : step->mode;
	bool closed = root->setup->within && (step->mode & S_IRWXU) != S_IRWXU;
	AUTO_CLOSE int old =
		closed && step->kind == STEP_DIRECTORY ? look_up(root, step->target, 0) : -1;
	struct step open = *step;
	int fd;

	root->parent_mode = 0700 | (shared & 0070 ? 0050 : 0) | (shared & 0007 ? 0005 : 0);
	if (!closed || old >= 0 || (step->kind != STEP_DIRECTORY && step->kind != STEP_TMPFS))
		return kinds[step->kind].add(root, step);
	open.mode |= S_IRWXU;
	TRY(kinds[step->kind].add(root, &open));
	TRY(fd = look_up(root, step->target, O_NOFOLLOW | O_DIRECTORY));
	*ARENA_APPEND(&root->arena, root->closures) = (struct closure){ fd, step->mode };
	return 0;
}

static int
explain_taken_link(struct root *root, const char *target)
{
	AUTO_CLOSE int link = look_up(root, target, O_NOFOLLOW);
	char text[PATH_MAX] = "";

	if (readlinkat(link, "", text, sizeof(text) - 1) < 0)
		return error_set(
			-EEXIST,
			"Can't make symlink at %s: destination exists and is not a symlink",
			target);
	return error_set(-EEXIST, "Can't make symlink at %s: existing destination is %s", target,
			 text);
}

static int
explain_step(struct root *root, const struct step *step, int code)
{
	const char *target = step->target;

	if (step->kind == STEP_SYMLINK && code == -EEXIST)
		return explain_taken_link(root, target);
	if (step->kind == STEP_BIND)
		return error_set(code, "Can't bind mount %s on %s: %m", step->source, target);
	if (step->kind == STEP_CHMOD)
		return error_set(code, "Can't chmod %#o %s: %m", step->mode, target);
	if (step->kind == STEP_OVERLAY)
		return error_set(code, "Can't make overlay mount on %s with options %s: %s", target,
				 root->options ?: "",
				 code == -ELOOP ? "Overlay directories may not overlap"
						: strerror(-code));
	if (step->kind == STEP_READ_ONLY && code == -EINVAL)
		return error_set(code,
				 "Can't remount readonly on %s: Unable to find \"/newroot%s\" in "
				 "mount table",
				 target, target);
	return error_set(code, "Can't %s %s: %m", kinds[step->kind].verb ?: "create file", target);
}

/* Scripts match on bubblewrap's messages. */
static int
explain(struct root *root, const struct step *step, int code)
{
	const char *target = step->target;

	switch (root->fault) {
	case FAULT_SOURCE:
		return code == -ESTALE
			       ? error_set(code, "Race condition binding dirfd")
			       : error_set(code, "Can't find source path %s: %m", step->source);
	case FAULT_PARENT:
		return error_set(code, "Can't mkdir parents for %s: %m", target);
	case FAULT_ENTRY:
		return error_set(code, "Can't %s %s: %m",
				 step->kind == STEP_CHMOD ? "open" : "create file", target);
	case FAULT_TYPE:
		if (code == -ELOOP && step->kind != STEP_DIRECTORY)
			return error_set(code, "Can't mount on symlink destination %s", target);
		return error_set(code, "Destination is not a %s %s",
				 code == -EISDIR ? "file" : "directory", target);
	case FAULT_DATA:
		return error_set(code, "Can't write data to file %s: %m", target);
	default:
		return explain_step(root, step, code);
	}
}

/* A bind of the host's root would bring ours along, unless it hangs below an unbindable
	   mount. */
static int
plant(struct root *root)
{
	struct mount_attr unbindable = { .propagation = MS_UNBINDABLE };
	AUTO_CLOSE int stage = -1, place = -1;

	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return -errno;
	TRY(stage = make_tmpfs(root, 01777, LIMIT_NONE));
	TRY(mount_attach(stage, AT_FDCWD, MOUNT_STAGING));
	if (mount_setattr(stage, "", AT_EMPTY_PATH, &unbindable, sizeof(unbindable)) < 0)
		return -errno;
	TRY(path_make_entry(stage, "backstage", S_IFDIR | 0755));
	TRY(root->backstage = make_tmpfs(root, 01777, LIMIT_NONE));
	TRY(mount_attach(root->backstage, stage, "backstage"));
	TRY(place = make_backstage_directory(root, "newroot"));
	TRY(root->fd = mount_copy(place, 0));
	return mount_attach(root->fd, place, "");
}

int
bwrap_build_root(struct setup *setup)
{
	struct root root = { .setup = setup };
	int status;

	TRY(mount_explain_staging(plant(&root)));
	FOR_EACH_IN(step, bwrap_plan_of(setup)->steps)
		if ((status = add_step(&root, step)) < 0)
			return explain(&root, step, status);
	status = close_directories(&root, -1);
	if (status < 0)
		return error_set(status, "cannot give a directory its mode: %m");
	TRY(mount_pivot(root.fd));
	close(root.fd);
	close(root.backstage);
	arena_free(&root.arena);
	return mount_detach_old_root();
}
