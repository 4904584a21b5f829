/*
 * Paths that match `hide` and came after a session's sandbox was built, so that no mount covers
 * them. Those that a command may have made itself are no secret from the next. Start from zeroes.
 */
#pragma once

#include "plan/plan.h"

struct exposed {
	struct arena arena;
	struct strings seen; /* a stamp for each, from when the last command ended */
};

/* Call it as a command ends, before its caller hears of that. */
void exposed_note(struct exposed *exposed, const struct sandbox_plan *plan);

/* Sets *found if such a path has appeared or changed since. */
int exposed_find_new(struct arena *arena, const struct exposed *exposed,
		     const struct sandbox_plan *plan, const char **found);

void exposed_free(struct exposed *exposed);
