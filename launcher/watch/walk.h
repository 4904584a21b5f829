/*
 * One walk of directories that a hostile command is changing, an entry at a time. It follows no
 * symlink, and needs few descriptors at any depth. Before and after the directories, it shows the
 * files of theirs that the sandbox has open, deleted or not.
 *
 * workspace/tree.h is for the time between commands: it reads and sorts a whole directory in one
 * step, and changes modes unasked.
 */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

struct walk_root {
	int fd;
	const char *path; /* as the sandbox sees it */
};

enum walk_step {
	WALK_END,
	WALK_BUSY,   /* nothing to show this time */
	WALK_FILE,   /* perhaps not for the first time; or a directory, after all that is in it */
	WALK_LOCKED, /* a directory that could not be entered */
};

struct walk;

/* `roots` must outlive the walk. `proc` is the sandbox's, or -1, and stays the caller's. */
struct walk *walk_open(const struct walk_root *roots, size_t count, int proc);
enum walk_step walk_next(struct walk *tree, struct statx *file);

/* After WALK_LOCKED: lets the owner read and search that directory until the walk has left it. */
void walk_unlock(struct walk *tree);

void walk_close(struct walk **tree);
