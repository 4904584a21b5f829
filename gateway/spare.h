/* A sandbox that a worker builds while it has nothing to do, after the plan of its last run. */
#pragma once

#include "gateway/plumbing.h"
#include "launcher/engine.h"

struct spare {
	bool has_model;
	struct plan model;
	struct plumbing plumbing; /* of the next run, whether the spare fits it or not */
	struct run *run;          /* or NULL */
};

#define SPARE_NONE ((struct spare){ .plumbing = PLUMBING_NONE })

/* Takes the plan of a run that has been released. */
void spare_remember(struct spare *spare, struct plan *plan);

/* If this fails, the next run starts as any other does, and learns why. */
void spare_build(struct spare *spare);

/* Lets the spare, if there is one, begin on a plan that is still being checked. */
void spare_foresee(void *spare, const struct plan *draft);

/*
 * As engine_start(), on the spare if it fits, and with its plumbing, which must be open. Release
 * `run` even after a failure.
 */
int spare_start(struct spare *spare, const struct plan *plan, struct run **run);

void spare_free(struct spare *spare);
