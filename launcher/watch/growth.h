/* How much the work directory and the kept home have grown since the run began. */
#pragma once

#include "plan/plan.h"

struct growth;

/* Notes the starting point, at once. `plan` must outlive it. Free it even if this fails. */
int growth_create(const struct sandbox_plan *plan, uint64_t limit, struct growth **made);

/* Works for a few milliseconds at most. `proc` is the sandbox's, or -1. Returns when next. */
uint64_t growth_step(struct growth *growth, int proc);

/* Whether a whole walk has seen all that was written before that time. */
bool growth_has_seen(const struct growth *growth, uint64_t time);

/* When a step is next needed if nothing is written meanwhile. */
uint64_t growth_next_walk(const struct growth *growth);

/* The command may be about to write: the next steps come at their shortest interval. */
void growth_wake(struct growth *growth);

/* The last look. It walks only if the limit could have been passed. */
void growth_finish(struct growth *growth);

bool growth_exceeded(const struct growth *growth);
void growth_free(struct growth *growth); /* takes NULL */
