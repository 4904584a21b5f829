/* Reaches an origin: one lookup, only the addresses that passed the check, then its certificate. */
#pragma once

#include "netproxy/server/connection.h"

/* Connects to the exchange's target, with TLS unless it is a tunnel, and then calls `arrived`. */
bool origin_dial(struct connection *connection, connection_step *arrived);

/* Whether the connection of an earlier exchange is still open, and may serve this one. */
bool origin_reuse(struct connection *connection);

/* Between requests an origin has nothing to say, but that it is closing. */
void origin_watch_idle(struct connection *connection);
