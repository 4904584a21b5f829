/* Holds a request back until it is approved. Nothing is looked up or dialled before that. */
#pragma once

#include "netproxy/server/connection.h"

/*
 * Goes on with `approved`, at once if the grant asks nobody. With a `reason`, which is shown, the
 * gateway is asked even then. An answer for a whole session covers only requests with the same
 * reason. The start of the body may then be in the exchange's `read_ahead`.
 */
bool approval_seek(struct connection *connection, const char *reason, connection_step *approved);
