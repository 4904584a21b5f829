/* What a caller asks for, and the decision that turns it into a plan. */
#pragma once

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
	const char *socket; /* of the server that asks: no sandbox may reach it */
	bool bare;          /* no work directory, and none of the caller's files */
	bool fetch;         /* bare, and with the proxy even if nothing is allowed */
	/*
	 * Optional. Shown the plan before the slowest checks, which may yet refuse it or change it.
	 * Most often they only add steps.
	 */
	void (*foresee)(void *context, const struct plan *draft);
	void *context;
};

/*
 * Fills a plan that is fresh from plan_init(). The plan keeps no pointer into the policy or the
 * request. After a refusal, plan->origin and plan->argv hold what was known, for the log,
 * and the plan is good for request_open_parent() and request_check_state() and nothing else.
 */
int request_plan(const struct request *request, const struct policy *policy, struct plan *plan);

/* Fills only the origin, the egress and the secrets, as a proxy needs them. Looks at no file. */
int request_egress(const struct request *request, const struct policy *policy, struct plan *plan);

/*
 * Opens the directory that is to hold a file of Osabox's own, such as --result, and gives the
 * file's name in it. No symlink that a sandbox of this plan could have planted is followed,
 * and the plan gains a step that keeps the directory in its place.
 */
int request_open_parent(struct plan *plan, const char *path, const char **name);

/* Refuses a state directory behind such a symlink, so that not even a refusal is logged there. */
int request_check_state(const struct plan *plan);

/* Lets go of the plan's image, if it has one. Call it when the run is over. */
void request_release(struct plan *plan);
