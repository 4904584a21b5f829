/* What a caller asks for, and the decision that turns it into a plan. */
#pragma once

#include "base/buffer.h"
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

/* Gives the request this process's environment, and says whether it has a terminal. */
void request_note_caller(struct request *request);

/* The plan of another command in a sandbox that this request was given. Leaves `argv` alone. */
int request_command(const struct request *request, const struct policy *policy,
		    const struct sandbox_plan *plan, struct command_plan *command);

/* Fills a zeroed buffer with bytes that are the same for two requests only if their plans are. */
int request_fingerprint(const struct request *request, const struct policy *policy,
			struct buffer *print);

/*
 * Whether a session with this plan may publish that port at that one of the host, or at any if 0.
 * The refusal is REQUEST_WITHDRAWN once a source has taken grants away.
 */
#define REQUEST_WITHDRAWN (-EKEYREVOKED)
int request_check_publish(const struct sandbox_plan *plan, uint16_t port, uint16_t host_port);

/* Refuses what cannot be an agent's or a session's name. `what` is for the message. */
int request_check_name(const char *what, const char *name);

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

/* The paths that match the plan's `hide` now, and that none of its mounts covers. */
int request_find_exposed(struct arena *arena, const struct sandbox_plan *plan,
			 struct strings *paths);

/* Lets go of the plan's image and kept home, if it has them. Call it when the run is over. */
void request_release(struct sandbox_plan *plan);
void request_release_home(struct sandbox_plan *plan);
