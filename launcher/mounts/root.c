#include "launcher/mounts/root.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "launcher/mounts/cover.h"
#include "plan/trust.h"

/* A file costs the kernel memory even when it is empty. */
#define BYTES_PER_INODE 4096
#define FEWEST_INODES 1024

/* Takes `mount`, which may be a negative errno. */
static int
attach(struct mount_tree *tree, const struct plan_mount *step, int mount, bool directory)
{
	bool exact = (step->flags & PLAN_RESOLVED) && same(step->source, step->target);
	AUTO_CLOSE int taken = mount;

	TRY(taken);
	return tree_attach_at(tree, taken, step->target,
			      directory ? S_IFDIR | 0755 : S_IFREG | 0444,
			      exact ? RESOLVE_NO_SYMLINKS : 0);
}

static int
bind_descriptor(struct mount_tree *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int source = fd_open(AT_FDCWD, step->source, O_PATH, 0,
					step->flags & PLAN_RESOLVED ? RESOLVE_NO_SYMLINKS : 0);
	struct stat status;

	if ((step->flags & PLAN_OPTIONAL) && (source == -ENOENT || source == -EACCES))
		return 0;
	TRY(source);
	if (fstat(source, &status) < 0)
		return -errno;
	return attach(tree, step, mount_copy(source, mount_attributes(step->flags)),
		      S_ISDIR(status.st_mode));
}

/* A source that neither a caller nor a grant chose is the system's, and nobody can swap it. */
static int
add_bind(struct mount_tree *tree, const struct plan_mount *step)
{
	struct stat source;
	int status = -EEXIST;

	if (!(step->flags & (PLAN_RESOLVED | PLAN_WRITABLE)) && step->source[0] == '/' &&
	    stat(step->source, &source) == 0)
		status = tree_bind_quickly(tree, step, source.st_mode);
	return status == -EEXIST ? bind_descriptor(tree, step) : status;
}

static int
make_tmpfs(struct mount_tree *tree, const struct plan_mount *step)
{
	struct arena *arena = &tree->arena;
	uint64_t inodes = MAX(step->size / BYTES_PER_INODE, FEWEST_INODES);
	const struct mount_option options[] = {
		{ "mode", arena_printf(arena, "%o", step->mode) },
		/* A size of 0 would mean no limit. */
		{ step->size == LIMIT_NONE ? NULL : "size",
		  arena_printf(arena, "%" PRIu64, MAX(step->size, 1)) },
		{ "nr_inodes", arena_printf(arena, "%" PRIu64, inodes) },
		{ 0 },
	};
	AUTO_CLOSE int mount = mount_make("tmpfs", options, mount_attributes(step->flags));

	TRY(mount);
	TRY(tree_own(tree, mount));
	return fd_take(&mount);
}

static int
add_tmpfs(struct mount_tree *tree, const struct plan_mount *step)
{
	return attach(tree, step, make_tmpfs(tree, step), true);
}

static int
add_proc(struct mount_tree *tree, const struct plan_mount *step)
{
	return attach(tree, step, mount_make_proc(mount_attributes(step->flags)), true);
}

static int
add_devpts(struct mount_tree *tree, const struct plan_mount *step)
{
	/* Terminals come from a pool that the whole host shares. */
	static const struct mount_option options[] = {
		{ "mode", "620" }, { "ptmxmode", "666" }, { "max", "256" }, { 0 }
	};

	return attach(tree, step, mount_make("devpts", options, mount_attributes(step->flags)),
		      true);
}

static int
add_directory(struct mount_tree *tree, const struct plan_mount *step)
{
	AUTO_CLOSE int fd = tree_ensure(tree, step->target, S_IFDIR | step->mode, 0);

	return MIN(fd, 0);
}

static int
write_content(int fd, const struct plan_mount *step)
{
	AUTO_BUFFER struct buffer store = { .limit = TRUST_SIZE_MAX };

	if (step->flags & PLAN_FOR_JAVA)
		TRY(trust_for_java(step->source, &store));
	else if (step->flags & PLAN_FOR_CHROMIUM)
		TRY(trust_for_chromium(step->source, &store));
	else
		return fd_write_all(fd, step->source, strlen(step->source));
	return fd_write_all(fd, buffer_bytes(&store), buffer_length(&store));
}

static int
add_file(struct mount_tree *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = tree_parent(tree, step->target, &name);
	AUTO_CLOSE int fd = -1;

	TRY(parent);
	fd = fd_open(parent, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, step->mode,
		     RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
	TRY(fd);
	return write_content(fd, step);
}

static int
add_symlink(struct mount_tree *tree, const struct plan_mount *step)
{
	const char *name = NULL;
	int parent = tree_parent(tree, step->target, &name);

	return parent < 0 ? parent : path_make_symlink(parent, name, step->source);
}

static int
add_socket(struct mount_tree *tree, const struct plan_mount *step)
{
	fd_close(&tree->socket);
	tree->socket = tree_listen(tree, step->target);
	return MIN(tree->socket, 0);
}

static const struct {
	int (*add)(struct mount_tree *tree, const struct plan_mount *step);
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
		return MOUNT_COVERED_PROC;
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

int
root_add_steps(struct mount_tree *tree, const struct sandbox_plan *plan, const char *roots)
{
	for (; tree->steps < plan->mounts.count; tree->steps++) {
		struct plan_mount step = plan->mounts.items[tree->steps];
		int status;

		if ((step.flags & PLAN_ROOTS) && roots)
			step.source = roots;
		status = kinds[step.kind].add(tree, &step);
		if (status < 0)
			return error_set(status, "cannot %s %s: %m.%s", kinds[step.kind].verb,
					 step.kind == PLAN_BIND ? step.source : step.target,
					 advice(&step, status));
	}
	return 0;
}

/* Unless ours are private, a mount that the host makes later appears in a read-only bind. */
static int
plant(struct mount_tree *tree)
{
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return -errno;
	tree->root = make_tmpfs(
		tree, &(struct plan_mount){ PLAN_TMPFS, PLAN_WRITABLE, 0755, .size = LIMIT_NONE });
	TRY(tree->root);
	return mount_attach(tree->root, AT_FDCWD, MOUNT_STAGING);
}

int
root_plant(struct mount_tree *tree)
{
	return mount_explain_staging(plant(tree));
}

int
root_seal(const struct mount_tree *tree)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	cover_finish(tree);
	if (mount_setattr(tree->root, "", AT_EMPTY_PATH, &read_only, sizeof(read_only)) < 0)
		return error_set(-errno, "cannot make the sandbox's root read-only: %m.");
	return 0;
}

int
root_enter(struct mount_tree *tree)
{
	TRY(root_seal(tree));
	TRY(mount_pivot(tree->root));
	tree_release(tree);
	return 0;
}
