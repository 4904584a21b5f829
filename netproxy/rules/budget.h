/*
 * What a user's session has spent under one grant. Every run of the session charges the same
 * counters, before it forwards anything, so running at once or being killed gains nothing.
 */
#pragma once

#include <errno.h>
#include <sys/types.h>

#include "plan/plan.h"

#define BUDGET_NO_REQUESTS (-EUSERS)
#define BUDGET_NO_BYTES (-EDQUOT)

struct budget;

/*
 * Opens or makes the counters below the state directory `state`, and clears away those unused for
 * a day. With no session they are this process's alone. `grant` must outlive the budget.
 * The calls below then open no file and never block for long.
 */
int budget_open(int state, uid_t user, const char *session, const struct plan_egress *grant,
		struct budget **budget);

/* BUDGET_NO_REQUESTS or BUDGET_NO_BYTES, with a message that names the limit, or 0. */
int budget_charge_request(struct budget *budget);

/* Returns how many of these bytes may pass. If that is fewer, it records such a message. */
size_t budget_charge_bytes(struct budget *budget, size_t wanted);

/* After a charge that fell short: the seconds until that budget refills, or 0 if it never does. */
unsigned budget_retry_seconds(const struct budget *budget);

/* Whether charges fail because the file was damaged during the run. Their message then says so. */
bool budget_is_damaged(const struct budget *budget);

void budget_close(struct budget *budget);
