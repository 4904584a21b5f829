#include "launcher/watch/walk.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "launcher/watch/processes.h"

#define LEVELS_HELD 24 /* deeper directories are closed, and found again through ".." */
#define READ_AND_SEARCH (S_IRUSR | S_IXUSR)
#define GOFER_ROOT "/root" /* below which gVisor's file server has the sandbox's tree */

/* A directory that is yet to be walked, or one on the path to the current directory. */
struct branch {
	struct branch *next;
	size_t depth;
	uint64_t inode; /* noted when `fd` is closed */
	int fd;
	bool unlocked;
	mode_t mode; /* before it was unlocked */
	char name[];
};

struct walk {
	const struct walk_root *roots;
	size_t count;
	struct branch *waiting, *trail; /* stacks, deepest first */
	DIR *listing;                   /* of the current directory */
	DIR *processes, *descriptors;
	bool in_processes;
};

static struct branch *
branch_new(struct branch *next, size_t depth, const char *name)
{
	size_t size = strlen(name) + 1;
	struct branch *branch = must(malloc(sizeof(*branch) + size));

	*branch = (struct branch){ .next = next, .depth = depth, .fd = -1 };
	memcpy(branch->name, name, size);
	return branch;
}

static void
branch_drop(struct branch **stack)
{
	struct branch *top = *stack;

	*stack = top->next;
	fd_close(&top->fd);
	free(top);
}

static bool
examine(int directory, const char *name, int flags, struct statx *file)
{
	return statx(directory, name, flags | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC,
		     STATX_BASIC_STATS | STATX_BTIME, file) == 0;
}

/* An O_PATH descriptor does not take fchmod(), but its link in /proc takes chmod(). */
static bool
set_mode(int fd, mode_t mode)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return chmod(link, mode & ALLPERMS) == 0;
}

struct walk *
walk_open(const struct walk_root *roots, size_t count, int proc)
{
	struct walk *tree = must(malloc(sizeof(*tree)));

	*tree = (struct walk){
		.roots = roots,
		.count = count,
		.processes = proc < 0 ? NULL : listing_open(proc, "."),
		.in_processes = true,
	};
	while (count-- > 0) {
		tree->waiting = branch_new(tree->waiting, 0, "");
		tree->waiting->fd = fcntl(roots[count].fd, F_DUPFD_CLOEXEC, 0);
	}
	return tree;
}

static void
unlock(struct branch *branch)
{
	branch->unlocked = set_mode(branch->fd, branch->mode | READ_AND_SEARCH);
}

/* A mode that the command has set meanwhile stays. */
static void
relock(const struct branch *branch, const struct statx *now)
{
	if (branch->unlocked && now->stx_mode == (branch->mode | READ_AND_SEARCH))
		set_mode(branch->fd, branch->mode);
}

/* Its mode is put back first, because the walk may not find it again. */
static void
close_if_deep(struct branch *parent)
{
	struct statx now;

	if (!parent || parent->depth <= LEVELS_HELD ||
	    !examine(parent->fd, "", AT_EMPTY_PATH, &now))
		return;
	relock(parent, &now);
	parent->inode = now.stx_ino;
	fd_close(&parent->fd);
}

/* If the command has moved or locked the child, the parent stays closed. */
static void
reopen(struct branch *parent, const struct branch *child)
{
	struct statx now;

	parent->fd = fd_open(child->fd, "..", O_PATH | O_DIRECTORY, 0, 0);
	if (!examine(parent->fd, "", AT_EMPTY_PATH, &now) || now.stx_ino != parent->inode)
		fd_close(&parent->fd);
	else if (parent->unlocked && now.stx_mode == parent->mode)
		unlock(parent);
	else
		parent->unlocked = false;
}

/* A directory is examined as it is left, so that its times tell of any change during the visit. */
static enum walk_step
ascend(struct walk *tree, struct statx *file)
{
	struct branch *child = tree->trail, *parent = child->next;
	bool found;

	if (parent && parent->fd < 0 && child->fd >= 0)
		reopen(parent, child);
	found = child->fd >= 0 && examine(child->fd, "", AT_EMPTY_PATH, file);
	if (found)
		relock(child, file);
	branch_drop(&tree->trail);
	return found ? WALK_FILE : WALK_BUSY;
}

static enum walk_step
descend(struct walk *tree, struct statx *file)
{
	struct branch *parent = tree->trail, *child = tree->waiting;

	if (parent && parent->fd >= 0)
		child->fd = fd_open(parent->fd, child->name, O_PATH | O_DIRECTORY, 0,
				    RESOLVE_NO_SYMLINKS);
	if (child->fd < 0) {
		branch_drop(&tree->waiting);
		return WALK_BUSY;
	}
	tree->waiting = child->next;
	child->next = parent;
	tree->trail = child;
	/* Opening "." takes the right to search as well as the right to read. */
	tree->listing = listing_open(child->fd, ".");
	if (!tree->listing) {
		if (!examine(child->fd, "", AT_EMPTY_PATH, file))
			return WALK_BUSY;
		child->mode = file->stx_mode;
		return WALK_LOCKED;
	}
	close_if_deep(parent);
	return WALK_BUSY;
}

void
walk_unlock(struct walk *tree)
{
	struct branch *locked = tree->trail;

	unlock(locked);
	tree->listing = listing_open(locked->fd, ".");
	if (tree->listing)
		close_if_deep(locked->next);
}

static enum walk_step
next_entry(struct walk *tree, struct statx *file)
{
	const struct dirent *entry = readdir(tree->listing);

	if (!entry) {
		listing_close(&tree->listing);
		return WALK_BUSY;
	}
	if (same(entry->d_name, ".") || same(entry->d_name, ".."))
		return WALK_BUSY;
	if (entry->d_type != DT_DIR) {
		if (!examine(tree->trail->fd, entry->d_name, AT_SYMLINK_NOFOLLOW, file))
			return WALK_BUSY;
		if (!S_ISDIR(file->stx_mode))
			return WALK_FILE;
	}
	tree->waiting = branch_new(tree->waiting, tree->trail->depth + 1, entry->d_name);
	return WALK_BUSY;
}

static bool
is_within_roots(const struct walk *tree, const char *path)
{
	for (size_t i = 0; i < tree->count; i++)
		if (path_is_within(path, tree->roots[i].path) ||
		    (starts_with(path, GOFER_ROOT) &&
		     path_is_within(path + strlen(GOFER_ROOT), tree->roots[i].path)))
			return true;
	return false;
}

static enum walk_step
next_descriptor(struct walk *tree, struct statx *file)
{
	const struct dirent *entry = readdir(tree->descriptors);
	char path[PATH_MAX] = "";
	bool ours;

	if (!entry) {
		listing_close(&tree->descriptors);
		return WALK_BUSY;
	}
	if (readlinkat(dirfd(tree->descriptors), entry->d_name, path, sizeof(path) - 1) < 0)
		ours = errno == ENAMETOOLONG;
	else
		ours = is_within_roots(tree, path);
	if (ours && examine(dirfd(tree->descriptors), entry->d_name, 0, file) &&
	    S_ISREG(file->stx_mode))
		return WALK_FILE;
	return WALK_BUSY;
}

static enum walk_step
next_process(struct walk *tree)
{
	struct process process;

	if (!tree->processes || !process_next(tree->processes, &process)) {
		tree->in_processes = false;
		return tree->waiting ? WALK_BUSY : WALK_END;
	}
	tree->descriptors = listing_open(process.directory, "fd");
	fd_close(&process.directory);
	return WALK_BUSY;
}

enum walk_step
walk_next(struct walk *tree, struct statx *file)
{
	if (tree->descriptors)
		return next_descriptor(tree, file);
	if (tree->in_processes)
		return next_process(tree);
	if (tree->listing)
		return next_entry(tree, file);
	if (tree->trail && (!tree->waiting || tree->waiting->depth <= tree->trail->depth))
		return ascend(tree, file);
	if (tree->waiting)
		return descend(tree, file);
	if (tree->processes)
		rewinddir(tree->processes);
	tree->in_processes = true;
	return WALK_BUSY;
}

void
walk_close(struct walk **tree)
{
	AUTO_FREE struct walk *closed = TAKE(*tree);
	struct statx file;

	if (!closed)
		return;
	while (closed->waiting)
		branch_drop(&closed->waiting);
	while (closed->trail)
		ascend(closed, &file);
	listing_close(&closed->listing);
	listing_close(&closed->processes);
	listing_close(&closed->descriptors);
}
