#pragma once

#include "plan/plan.h"

/*
 * Gives the text of PLAN_PROXY_ROOTS: the proxy's authority and, for tunnels, the true roots.
 * `authority` is in PEM, or NULL for the user's own.
 */
int roots_gather(const struct sandbox_plan *plan, const char *authority, struct arena *arena,
		 const char **text);
