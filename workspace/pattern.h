/*
 * Lists of patterns as in gitignore(5), matched one name at a time on the way down a tree. The cost
 * of a name does not grow with its depth.
 */
#pragma once

#include "base/arena.h"

enum pattern_flag {
	PATTERN_ANY_CASE = 1 << 0,
};

struct patterns {
	struct pattern_part *items;
	size_t count;
	unsigned flags;
};

/* Which parts of the patterns apply in one directory. NULL where none does. */
typedef const uint8_t *pattern_place;

struct pattern_match {
	bool matched;         /* the last pattern that fits the name is not negated */
	bool excepted;        /* it is negated */
	bool leads_on;        /* the name is a directory on the way of one such as a/b */
	pattern_place inside; /* for what is in it, if it is a directory */
};

/* Why the pattern can match nothing, or NULL. */
const char *pattern_fault(const char *text);

/* The pattern that matches just this path, which is relative to the top. */
char *pattern_for_path(struct arena *arena, const char *path);

struct patterns patterns_compile(struct arena *arena, const struct strings *list, unsigned flags);

pattern_place patterns_top(const struct patterns *patterns, struct arena *arena);

/*
 * As in git, all that is in a matched directory counts as matched: the caller sees to that.
 * The arena is used only if the place inside differs from `place`.
 */
struct pattern_match patterns_match(const struct patterns *patterns, struct arena *arena,
				    pattern_place place, const char *name, bool is_directory);

/* `match->inside`, but only a pattern that names `.git` reaches into it: a branch has any name. */
pattern_place pattern_inside_sparing_git(const struct pattern_match *match, const char *name);

/* False if nothing can be matched in this directory, at any depth. */
bool patterns_may_match(const struct patterns *patterns, pattern_place place);

/* Whether the path, relative to the top, or a directory above it is matched. */
bool patterns_match_path(const struct patterns *patterns, const char *path, bool is_directory);
