/* The parts of the stage listeners_open_all(), for an engine that cannot hand sockets out. */
#pragma once

#include "launcher/init/setup.h"

/* The proxy's port, port 443 and the resolver's, into setup->fds. */
int listeners_open_fixed(struct setup *setup);

/* A TCP socket for the port, which listens `at_once` or is left for plan_port_listen(). */
int listeners_open(const struct plan_port *port, bool at_once);

/* Makes SANDBOX_FD_PORTS, with the socket that `make` returns for each of the plan's ports. */
int listeners_queue(struct setup *setup, int (*make)(const struct plan_port *, void *),
		    void *context);
