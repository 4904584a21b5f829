#pragma once

#include "plan/plan.h"

/* Takes over a connection that came in on that port or, with NULL, one that speaks proxy HTTP. */
void greeting_accept(int fd, const struct plan_port *port);
