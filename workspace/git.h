/* Where git looks for a repository's hooks and settings. */
#pragma once

#include "base/arena.h"

#define GIT_PLACES_MAX 4096

/* Paths that exist. They are absolute, and may hold symlinks and "..". */
struct git_places {
	struct strings hooks;    /* directories, and the symlinks in them */
	struct strings settings; /* files */
	struct strings pointers; /* files that lead git to the others: `.git`, `commondir` */
	struct strings closed;   /* paths that could not be looked at, for want of permission */
	struct strings named; /* the user's settings, and what settings name; these may not exist */
};

/*
 * Finds those of the repositories that `directory` lies in, and of their worktrees and submodules.
 * A command may have written any of these files, so they may name any path at all. With
 * `may_become_one`, `directory` counts as a repository's top even before `git init`.
 */
int git_find_places(struct arena *arena, const char *directory, bool may_become_one,
		    struct git_places *places);

/* Below, every path is absolute and free of symlinks. */

/* The top of the work tree that `directory` lies in, or NULL. */
const char *git_find_top(struct arena *arena, const char *directory);

/* The git directory of the work tree at `top`, or where `git init` would make it. */
const char *git_find_directory(struct arena *arena, const char *top);

/*
 * The directory outside `top` that holds the objects of this linked worktree or submodule. NULL
 * if there is none, if it does not point back at `top`, or if `top` lies in it.
 */
const char *git_find_common(struct arena *arena, const char *top);
