/* The parts of root_build(), for those who take them apart. */
#pragma once

#include "launcher/native/init.h"
#include "launcher/native/mounts.h"

/* Makes an empty root in `tree`, which is MOUNTS_EMPTY; and adds the steps before `end` that it
 * lacks. */
int root_plant(struct mounts *tree, const struct plan *plan);
int root_add_steps(struct mounts *tree, const struct plan *plan, size_t end);

/* Adds the rest, enters the tree and frees it. */
int root_finish(struct mounts *tree, struct setup *setup);

/* Plants it and adds every step. */
int root_fill(struct mounts *tree, const struct plan *plan);

/* Makes its own root read-only. Records no message. */
int root_seal(const struct mounts *tree);

/* Mounts a fresh /proc over this process's own. */
int root_renew_proc(void);
