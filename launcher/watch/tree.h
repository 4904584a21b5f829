/*
 * One walk of a directory that a hostile command is changing, an entry at a time: first the tree,
 * then the deleted files of it that the sandbox holds open. It follows no symlink, and needs few
 * descriptors at any depth.
 */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

enum tree_step {
	TREE_END,
	TREE_BUSY,       /* nothing to show this time */
	TREE_FILE,       /* or a directory; one with several names is shown for each */
	TREE_UNREADABLE, /* a directory that could not be entered */
};

struct tree;

/* `root` and `proc` (or -1) stay the caller's. `path` is the root's, as the sandbox sees it. */
struct tree *tree_open(int root, const char *path, int proc);
enum tree_step tree_next(struct tree *tree, struct statx *file);
void tree_close(struct tree **tree);
