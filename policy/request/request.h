/* What a caller asks for, and the decision that turns it into a plan. */
#pragma once

#include "plan/command.h"
#include "policy/policy.h"

/* As the caller wrote it: nothing is checked yet. NULL, or an empty list, means "not given". */
struct request {
	const char *agent, *trust, *session;
	const char *workdir, *chdir, *archive;
	const char *limits[LIMIT_COUNT], *requests, *bytes;
	const char *level;
	struct strings grants, allow, read_only, writable;
	struct strings env; /* NAME=VALUE */
	struct strings argv;
	const char *result; /* a file for the result: its directory is kept in its place */
	const char *socket; /* of the server that asks: no sandbox may reach it */
	bool bare;          /* no work directory, and none of the caller's files */
	bool fetch;         /* bare, and with the proxy even if nothing is allowed */
};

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
