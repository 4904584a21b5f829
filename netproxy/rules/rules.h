/* What may go out. Pure functions of the plan: nothing here looks a name up or opens a socket. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "plan/plan.h"
#include "policy/target.h"

struct ruling {
	const struct plan_egress *grant; /* that permits it whole; NULL if it is refused */
	const char *reason;           /* of a refusal, for the log: "host", "path", "method", ... */
	char message[ERROR_TEXT_MAX]; /* of a refusal: why, what is allowed, and to ask a human */
};

/* The grant under which the target passes through unopened, or NULL. */
const struct plan_egress *rules_find_tunnel(const struct sandbox_plan *plan,
					    const struct target *target);

/*
 * For a request that is inspected. `path` is as it came, with its query. Of the grants that permit
 * it, the first with a secret for the target is taken, else the first that names it, else the
 * first. A `tunnel` host permits any.
 */
void rules_judge(const struct sandbox_plan *plan, const struct target *target, const char *method,
		 const char *path, struct ruling *ruling);

/* For a connection that is to pass as plain TCP. */
void rules_judge_tcp(const struct sandbox_plan *plan, const struct target *target,
		     struct ruling *ruling);

/* For a lookup: the first grant that has the name, on any port. */
void rules_judge_name(const struct sandbox_plan *plan, const char *name, struct ruling *ruling);

/* Whether any grant lists the target, in whatever way. */
bool rules_list(const struct sandbox_plan *plan, const struct target *target);

/* Whether the secret may be sent to the target under this grant. */
bool rules_give_secret(const struct plan_egress *grant, const struct plan_secret *secret,
		       const struct target *target);

/* The address to which the grant's `resolve` pins the target, if it does. */
bool rules_find_pin(const struct plan_egress *grant, const struct target *target,
		    struct sockaddr_storage *address);

/* NULL if the address may be dialled, else what kind it is: "loopback", "link-local", ... */
const char *address_refusal(const struct sockaddr *address, bool pinned);
