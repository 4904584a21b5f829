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
};

/*
 * Finds those of the repositories that `directory` lies in, and of their worktrees and submodules.
 * A command may have written any of these files, so they may name any path at all.
 */
int git_find_places(struct arena *arena, const char *directory, struct git_places *places);
