#pragma once

#include <stdbool.h>

/* Starts the proxy, and serves until the supervisor has gone. It has been told of a failure. */
int start_proxy(bool system);
