/* The native engine, for a custom plan (plan/custom.h). stages.c has the list of stages. */
#pragma once

#include "launcher/native/init.h"
#include "launcher/native/mounts.h"

/* Whether the plan has one of these CUSTOM_* traits, or of these CLONE_NEW* namespaces. */
static inline bool
custom_has(const struct setup *setup, uint32_t traits)
{
	return setup->plan->custom->traits & traits;
}

static inline bool
custom_unshares(const struct setup *setup, uint32_t namespaces)
{
	return setup->plan->custom->namespaces & namespaces;
}

/* stages.c */
_Noreturn void custom_main(struct setup *setup);

/* command.c: runs it, under a reaper if the plan needs one. Returns only if it cannot. */
void custom_run_command(struct setup *setup);

/* descriptors.c */
int custom_take_descriptors(struct setup *setup);
int custom_use_fd(uint64_t number); /* one of the caller's, which the command then does not get */
void custom_close_used(const struct setup *setup);

/* identity.c */
int custom_map_ids(struct setup *setup);
int custom_enter_last_namespace(struct setup *setup);
int custom_set_capabilities(struct setup *setup);

/* steps.c: rows of native/steps.c's table. They record no message. */
int custom_add_mqueue(struct mounts *tree, const struct plan_mount *step);
int custom_add_data(struct mounts *tree, const struct plan_mount *step);
int custom_add_layer(struct mounts *tree, const struct plan_mount *step);
int custom_add_overlay(struct mounts *tree, const struct plan_mount *step);
int custom_make_read_only(struct mounts *tree, const struct plan_mount *step);
int custom_guard(struct mounts *tree, const struct plan_mount *step);
int custom_chmod(struct mounts *tree, const struct plan_mount *step);

/* And parts of the rows that every plan has. */
int custom_add_open(struct mounts *tree, const struct plan_mount *step,
		    int (*add)(struct mounts *tree, const struct plan_mount *step));
int custom_close_directories(struct mounts *tree, int mount); /* those on it, or all if it is -1 */
int custom_copy_source(struct mounts *tree, int source, uint64_t attributes);
int custom_copy_data(struct mounts *tree, const struct plan_mount *step, int file);

/* wording.c: records what bubblewrap would say of a step that failed, and returns `code`. */
int custom_explain(struct mounts *tree, const struct plan_mount *step, int code);

/* allowed.c: refuses, by its option's name, what the helper must not do for a caller. */
int custom_check_for_helper(const struct plan *plan);
