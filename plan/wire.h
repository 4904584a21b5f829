/* A plan on its way to another of our processes. */
#pragma once

#include "base/wire.h"
#include "plan/command.h"
#include "plan/plan.h"

/* The part that an engine reads. */
void wire_sandbox_plan(struct wire *wire, struct sandbox_plan *plan);
void wire_command_plan(struct wire *wire, struct command_plan *command);

/* The part that the proxy reads: the origin, the egress, the secrets and the upstream. */
void wire_egress(struct wire *wire, struct sandbox_plan *plan);

void wire_sources(struct wire *wire, struct sandbox_plan *plan);
void wire_marks(struct wire *wire, struct marks *marks);
void wire_workspace(struct wire *wire, struct plan_workspace *workspace);

void wire_path(struct wire *wire, const char **path); /* an absolute one */

/* Only plan->ports, which the sandbox's plan has too. */
void wire_ports(struct wire *wire, struct sandbox_plan *plan);
