/* PLAN_PROTECT, PLAN_HIDE and PLAN_PIN: mounts laid over what a bind brought in. */
#pragma once

#include "launcher/mounts/tree.h"
#include "plan/plan.h"

int cover_apply(struct mount_tree *tree, const struct plan_mount *step);

/* Removes the empty file and directory that hidden paths were made from. */
void cover_finish(const struct mount_tree *tree);
