/* Working out what an undo or an accept does to the tree as it is now. */
#pragma once

#include "workspace/pack.h"

struct merge {
	const struct pack *pack;
	struct arena *arena;
	struct strings paths; /* only these, and what is below them; none for all */
	const char *began;    /* when the first of the changes' records did */
	bool force;
	bool resumes; /* the same was begun before, and interrupted */
	bool is_held; /* the changes are to held files, which are never skipped */
};

/*
 * `wanted` goes from what each path should be now to what it is to be. The result goes from what
 * the index has, and its flags say what is left alone. An entry of either list that has
 * CHANGE_SKIPPED is left alone, even under `force`. So are git's objects, if git has been used
 * since.
 */
struct changes merge_changes(const struct merge *merge, const struct changes *wanted,
			     const struct changes *index);

/* Whether `path` is one of `paths` or below one. None stand for all, and so does "". */
bool merge_selects(const struct strings *paths, const char *path);
