/* Calling the system's proxy, which alone can open the system's vault. */
#pragma once

#include "plan/plan.h"

/* 1 if the plan's secrets are the system's, 0 if none is. One that has both kinds is refused. */
int system_is_needed(const struct sandbox_plan *plan);

/* Returns the channel to a proxy that has agreed to serve the plan, and gives its certificate. */
int system_connect(const struct sandbox_plan *plan, struct arena *arena, const char **authority);
