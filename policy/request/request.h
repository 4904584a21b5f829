/* What a caller asks for, and the decision that turns it into a plan. */
#pragma once

#include "plan/command.h"
#include "policy/policy.h"
#include "policy/request/asked.h"

/*
 * Fills two empty plans, which keep no pointer into the policy or the request. After a refusal,
 * plan->origin and command->argv hold what was known, for the log, and the sandbox's plan is good
 * for request_open_parent() and request_check_state() and nothing else.
 */
int request_plan(const struct request *request, const struct policy *policy,
		 struct sandbox_plan *plan, struct command_plan *command);

/* Fills only the origin, the egress and the secrets, as a proxy needs them. Looks at no file. */
int request_egress(const struct request *request, const struct policy *policy,
		   struct sandbox_plan *plan);

/*
 * Opens the directory that is to hold a file of Osabox's own, such as --result, and gives the
 * file's name in it. No symlink that a sandbox of this plan could have planted is followed.
 */
int request_open_parent(const struct sandbox_plan *plan, const char *path, const char **name);

/* Refuses a state directory behind such a symlink, so that not even a refusal is logged there. */
int request_check_state(const struct sandbox_plan *plan);

/* Lets go of the plan's image, if it has one. Call it when the run is over. */
void request_release(struct sandbox_plan *plan);
