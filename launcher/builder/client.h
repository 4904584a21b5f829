/*
 * The client's end of the helper's launch socket, which carries one sandbox in the messages of
 * launcher/protocol.h. If osaboxd turns the caller away, it sends a line of JSON instead.
 */
#pragma once

#include "launcher/sandbox.h"

/* The helper cannot be reached, or turns the caller away. */
#define BUILDER_UNAVAILABLE (-ECONNREFUSED)

/* Whether there is a socket to call. */
bool builder_is_there(void);

/* Has a builder started for the next builder_create(). Hang up if none is to come. */
void builder_call_early(void);
void builder_hang_up(void);

int builder_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
		   struct sandbox **sandbox);
