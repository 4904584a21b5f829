/* Accepts the sandbox's connections, on the proxy's own sockets and on the plan's ports. */
#pragma once

#include "netproxy/client/protocol.h"

/* Takes what it needs of the sockets of PROXY_SOCKETS, and trusts none of them. */
int listen_start(int fds[PROXY_SOCKET_COUNT]);

/* For one of server.plan.ports: makes it listen, unless it does. Records no message. */
int listen_open(const struct plan_port *port);
