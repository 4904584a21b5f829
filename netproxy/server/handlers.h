/*
 * A handler serves one protocol, in one file. greeting.c chooses it and calls its start, and from
 * there on the handler enters stages of its own, until it ends the exchange.
 */
#pragma once

#include "netproxy/server/connection.h"

/* For a request whose head has been read. */
bool call_is_meant(const struct connection *connection);
connection_step call_start, inspect_start;

/* For a stream that is still unread. The exchange has its target and its grant. */
connection_step tunnel_start;

/* The same, but only the connection has its target, and the grant is yet to be found. */
connection_step tcp_start;
