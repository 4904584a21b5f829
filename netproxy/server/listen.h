/* Accepts connections on the sockets that lie inside the sandbox. */
#pragma once

#include "netproxy/client/client.h"

int listen_start(const int fds[PROXY_LISTENERS]);
