/* The part of a plan that an engine reads, on its way to the builder. */
#pragma once

#include "base/wire.h"
#include "plan/plan.h"

/* To read, give a plan fresh from plan_init(), and its arena as the wire's. */
void wire_plan(struct wire *wire, struct plan *plan);
