/* A plan on its way to another of our processes. */
#pragma once

#include "base/wire.h"
#include "plan/plan.h"

/*
 * The part that an engine reads. To read, give a plan fresh from plan_init(), and its arena as the
 * wire's.
 */
void wire_plan(struct wire *wire, struct plan *plan);

/* The part that the proxy reads: the origin, the egress, the secrets and the upstream. */
void wire_egress(struct wire *wire, struct plan *plan);

void wire_descriptors(struct wire *wire, struct descriptors *list);
