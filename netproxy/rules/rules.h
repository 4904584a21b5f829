/* What may go out. Pure functions of the plan: nothing here looks a name up or opens a socket. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "plan/plan.h"

struct target {
	/* A name, or an address in its usual spelling. An IPv6 address has no brackets here. */
	char host[254]; /* in lower case, with no final dot: the string to match and to resolve */
	uint16_t port;
};

/* Reads "host" or "host:port", from a CONNECT, a Host header, a URL or an SNI. With a message. */
int target_parse(const char *authority, size_t length, uint16_t default_port,
		 struct target *target);

bool target_equal(const struct target *a, const struct target *b);

/* As a URL or a policy writes it: an IPv6 address in brackets, and no port if it is 443. */
struct target_text {
	char text[264];
};
struct target_text target_text(const struct target *target);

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
 * it, the first with a secret for the target is taken, else the first. A `tunnel` host permits any.
 */
void rules_judge(const struct sandbox_plan *plan, const struct target *target, const char *method,
		 const char *path, struct ruling *ruling);

/* Whether the secret may be sent to the target under this grant. */
bool rules_give_secret(const struct plan_egress *grant, const struct plan_secret *secret,
		       const struct target *target);

/* The address to which the grant's `resolve` pins the target, if it does. */
bool rules_find_pin(const struct plan_egress *grant, const struct target *target,
		    struct sockaddr_storage *address);

/* NULL if the address may be dialled, else what kind it is: "loopback", "link-local", ... */
const char *address_refusal(const struct sockaddr *address, bool pinned);
