#pragma once

#include "plan/plan.h"

/* Adds PLAN_PROXY_ROOTS to the plan: the proxy's authority and, for tunnels, the true roots. */
int roots_add(struct plan *plan);
