#pragma once

#include "plan/plan.h"

/*
 * Adds PLAN_PROXY_ROOTS to the plan: the proxy's authority and, for tunnels, the true roots.
 * `authority` is in PEM, or NULL for the user's own.
 */
int roots_gather(const struct sandbox_plan *plan, const char *authority, struct arena *arena,
		 const char **text);
