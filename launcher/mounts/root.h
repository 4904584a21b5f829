/* Fills an empty tmpfs with a plan's steps, and makes it the root. */
#pragma once

#include "launcher/mounts/tree.h"

/* Gives a tree that is TREE_EMPTY its root. */
int root_plant(struct mount_tree *tree);

/* Adds the steps that the tree lacks. `roots` is as in struct sandbox_options. */
int root_add_steps(struct mount_tree *tree, const struct sandbox_plan *plan, const char *roots);

/* Makes the root read-only. */
int root_seal(const struct mount_tree *tree);

/* Seals the tree, pivots into it and closes it. Call mount_detach_old_root() next. */
int root_enter(struct mount_tree *tree);
