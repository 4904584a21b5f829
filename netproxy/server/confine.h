/* The stages in which the proxy gives up its powers, in the order of their use. */
#pragma once

#include "plan/plan.h"

int confine_memory(void);     /* before any secret is read */
int confine_event_loop(void); /* before libuv makes its loop */
int confine_process(const struct sandbox_plan *plan, int writable); /* before any connection */
