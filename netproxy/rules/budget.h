/*
 * What a user's session has spent under one grant. Every run of the session charges the same
 * counters, before it forwards anything, so running at once or being killed gains nothing.
 */
#pragma once

#include <sys/types.h>

#include "plan/plan.h"

struct budget;

/*
 * Opens or makes the counters below the state directory `state`, and clears away those unused for
 * a day. With no session they are this process's alone. `grant` must outlive the budget.
 * The calls below then need no file system and never block for long.
 */
int budget_open(int state, uid_t user, const char *session, const struct plan_egress *grant,
		struct budget **budget);

/* -EDQUOT, with a message that names the limit, if either requests or bytes have run out. */
int budget_charge_request(struct budget *budget);

/* Returns how many of these bytes may pass. If that is fewer, it records such a message. */
size_t budget_charge_bytes(struct budget *budget, size_t wanted);

void budget_close(struct budget *budget);
