#pragma once

#include "netproxy/server/connection.h"

bool websocket_is_asked(const struct http_message *request);

/* For an exchange that was allowed to upgrade, when the head of its 101 has been read. */
connection_step websocket_start;
