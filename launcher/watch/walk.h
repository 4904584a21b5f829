/*
 * One walk of a directory that a hostile command is changing, an entry at a time: first the tree,
 * then the deleted files of it that the sandbox holds open. It follows no symlink, and needs few
 * descriptors at any depth.
 */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

enum walk_step {
	WALK_END,
	WALK_BUSY,       /* nothing to show this time */
	WALK_FILE,       /* or a directory; one with several names is shown for each */
	WALK_UNREADABLE, /* a directory that could not be entered */
};

struct walk;

/* `root` and `proc` (or -1) stay the caller's. `path` is the root's, as the sandbox sees it. */
struct walk *walk_open(int root, const char *path, int proc);
enum walk_step walk_next(struct walk *tree, struct statx *file);
void walk_close(struct walk **tree);
