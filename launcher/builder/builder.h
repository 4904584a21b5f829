/* The two ends of the helper's launch socket. protocol.h has what passes between them. */
#pragma once

#include "launcher/engine.h"

/* What start() gives if the helper cannot be reached, or turns the caller away. */
#define BUILDER_UNAVAILABLE (-ECONNREFUSED)

/* The native engine, run by a builder at the other end of the socket. */
extern const struct engine builder_engine;

/* Whether there is a socket to call. */
bool builder_is_there(void);

/*
 * Has a builder made while this process still works on its plan. start() then uses that one. If
 * another engine is to run the plan, hang up.
 */
void builder_call_early(void);
void builder_hang_up(void);

/* In the process that osaboxd started for a connection: carries out its plans. */
int builder_serve(int connection);
