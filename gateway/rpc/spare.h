/* A sandbox that a worker creates while it has nothing to do, after the plan of its last run. */
#pragma once

#include "run/run.h"

struct spare {
	struct sandbox_plan model;
	struct sandbox *sandbox; /* or NULL; the next run takes it */
};

/* Takes the sandbox's plan from a run that has been destroyed. */
void spare_remember(struct spare *spare, struct run *run);

/* If this fails, the next run starts as any other does, and learns why. */
void spare_build(struct spare *spare);

void spare_release(struct spare *spare);
