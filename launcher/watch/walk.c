#include "launcher/watch/walk.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "launcher/watch/processes.h"

#define LEVELS_HELD 24 /* deeper directories are closed, and found again through ".." */

/* A directory that is yet to be walked, or one on the path to the current directory. */
struct branch {
	struct branch *next;
	size_t depth;
	uint64_t inode;
	int fd;
	char name[];
};

struct walk {
	struct branch *waiting, *trail; /* stacks, deepest first */
	DIR *listing;                   /* of the current directory */
	DIR *processes, *descriptors;
	const char *path;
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

struct walk *
walk_open(int root, const char *path, int proc)
{
	struct walk *tree = must(calloc(1, sizeof(*tree)));

	tree->path = path;
	tree->trail = branch_new(NULL, 0, "");
	tree->trail->fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
	tree->waiting = branch_new(NULL, 1, "");
	tree->processes = proc < 0 ? NULL : listing_open(proc, ".");
	return tree;
}

/* ".." leads elsewhere if the directory was moved meanwhile; the parent then stays closed. */
static void
ascend(struct walk *tree)
{
	struct branch *child = tree->trail, *parent = child->next;
	struct statx found;

	if (parent->fd < 0 && child->fd >= 0) {
		parent->fd = fd_open(child->fd, "..", O_PATH | O_DIRECTORY, 0, 0);
		if (!examine(parent->fd, "", AT_EMPTY_PATH, &found) ||
		    found.stx_ino != parent->inode)
			fd_close(&parent->fd);
	}
	branch_drop(&tree->trail);
}

/* A directory is examined as it is entered, so that its times match the listing that follows. */
static enum walk_step
descend(struct walk *tree, struct statx *file)
{
	struct branch *parent = tree->trail, *child = tree->waiting;

	if (!examine(parent->fd, child->name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, file)) {
		branch_drop(&tree->waiting);
		return WALK_BUSY;
	}
	child->fd = fd_open(parent->fd, child->name[0] ? child->name : ".", O_PATH | O_DIRECTORY, 0,
			    RESOLVE_NO_SYMLINKS);
	/* Opening "." takes the right to search as well as the right to read. */
	tree->listing = child->fd < 0 ? NULL : listing_open(child->fd, ".");
	if (!tree->listing) {
		bool gone = child->fd == -ENOENT || !S_ISDIR(file->stx_mode);

		branch_drop(&tree->waiting);
		return gone ? WALK_BUSY : WALK_UNREADABLE;
	}
	child->inode = file->stx_ino;
	tree->waiting = child->next;
	child->next = parent;
	tree->trail = child;
	if (parent->depth > LEVELS_HELD)
		fd_close(&parent->fd);
	return WALK_FILE;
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

#define GOFER_ROOT "/root" /* below which gVisor's file server has the sandbox's tree */

/* Finds deleted files that are still open. Those outside the work directory do not count. */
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
		ours = path_is_within(path, tree->path) ||
		       (starts_with(path, GOFER_ROOT) &&
			path_is_within(path + strlen(GOFER_ROOT), tree->path));
	if (ours && examine(dirfd(tree->descriptors), entry->d_name, 0, file) &&
	    S_ISREG(file->stx_mode) && file->stx_nlink == 0)
		return WALK_FILE;
	return WALK_BUSY;
}

enum walk_step
walk_next(struct walk *tree, struct statx *file)
{
	struct process process;

	if (tree->listing)
		return next_entry(tree, file);
	if (tree->waiting && tree->waiting->depth > tree->trail->depth)
		return descend(tree, file);
	if (tree->waiting) {
		ascend(tree);
		return WALK_BUSY;
	}
	if (tree->descriptors)
		return next_descriptor(tree, file);
	if (!tree->processes || !process_next(tree->processes, &process))
		return WALK_END;
	tree->descriptors = listing_open(process.directory, "fd");
	fd_close(&process.directory);
	return WALK_BUSY;
}

void
walk_close(struct walk **tree)
{
	AUTO_FREE struct walk *closed = TAKE(*tree);

	if (!closed)
		return;
	while (closed->waiting)
		branch_drop(&closed->waiting);
	while (closed->trail)
		branch_drop(&closed->trail);
	listing_close(&closed->listing);
	listing_close(&closed->processes);
	listing_close(&closed->descriptors);
}
