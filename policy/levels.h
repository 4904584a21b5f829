/* Comparing levels, and making one that is as tight as several. */
#pragma once

#include "policy/policy.h"

/* The entries of `protect` that have a meaning of their own. */
#define GIT_HOOKS_ENTRY ".git/hooks"
#define GIT_CONFIG_ENTRY ".git/config"

struct levels {
	struct policy_level *items;
	size_t count;
};

/* Whether `level` gives nothing that `bound` does not. What cannot be compared must be equal. */
bool level_is_within(const struct policy_level *level, const struct policy_level *bound);

/* Whether the level protects this entry of its `protect`. `git` holds two of them instead. */
bool level_protects(const struct policy_level *level, const char *entry);

/*
 * The level of the highest rung, with the lower limits and the guards of the others. Of several at
 * that rung, one must be within the rest. The result points into the levels and the arena.
 */
int levels_combine(struct arena *arena, const struct levels *levels, struct policy_level *combined);

/* The same for a level and the row that a source brings. Its message names that row. */
int levels_combine_row(struct arena *arena, const struct policy *policy,
		       const struct policy_level *level, const struct policy_row *row,
		       struct policy_level *combined);
