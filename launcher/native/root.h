/* The parts of root_build(), for an engine that does not enter the tree itself. */
#pragma once

#include "launcher/native/mounts.h"
#include "plan/plan.h"

/* Fills `tree`, which is MOUNTS_EMPTY, with the plan's mounts. */
int root_fill(struct mounts *tree, const struct plan *plan);

/* Makes its own root read-only. Records no message. */
int root_seal(const struct mounts *tree);

/* Mounts a fresh /proc over this process's own. */
int root_renew_proc(void);
