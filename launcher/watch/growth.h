/* How much a directory has grown since the run began. */
#pragma once

#include "base/macros.h"

struct growth;

/* Notes the starting point, and walks nothing. `path` must outlive it. */
int growth_create(const char *path, uint64_t limit, struct growth **growth);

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
