/* The parts of root_build(), for those who take them one at a time. */
#pragma once

#include "launcher/native/init.h"
#include "launcher/native/mounts.h"

#define ROOT_COVERED_PROC                                                                          \
	" The kernel refuses one where parts of the present /proc are covered, as in a "           \
	"container. Start the container with `--security-opt systempaths=unconfined` (Docker) "    \
	"or `--security-opt unmask=ALL` (podman), or run Osabox outside it."

/* steps.c: adds the steps that the tree lacks; and makes a detached tmpfs. */
int root_add_steps(struct mounts *tree, const struct plan *plan);
int root_make_tmpfs(struct mounts *tree, const struct plan_mount *step);

/* Makes a root in `tree`, which is MOUNTS_EMPTY, and adds the plan's steps. */
int root_fill(struct mounts *tree, const struct plan *plan);

/*
 * Pivots into the tree, and frees it. The host's root then lies on top of it, where only ".." at
 * the root leads, until it is detached. Do not change directory in between.
 */
int root_enter(struct mounts *tree, struct setup *setup);
int root_detach_host(void);

/* For an engine that does not enter it: makes it read-only. Records no message. */
int root_seal(const struct mounts *tree);

/* Mounts a fresh /proc over this process's own. */
int root_renew_proc(void);
