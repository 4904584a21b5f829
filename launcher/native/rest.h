/*
 * What an init that was built ahead still lacks: its plan, less the steps that the model had too.
 * That travels as one message, and a plan that is too large for it gets no such init.
 */
#pragma once

#include "plan/plan.h"

int rest_send(int channel, const struct plan *plan); /* never waits */

/* Sends NOTICE_GREETING, and waits. `plan` is fresh from plan_init(), and gets all the steps. */
int rest_receive(int channel, const struct plan *model, struct plan *plan);
