/* The parts of `osaboxctl log`. */
#pragma once

#include "base/clock.h"
#include "plan/json.h"

/* A line must pass every filter that is set, by having any one of its values. */
struct log_filter {
	struct strings agent, session, event, outcome, verdict, host;
	const char *since;
	struct clock_text earliest; /* `since`, as log_filter_prepare() understood it */
};

/* Refuses what could never match. */
int log_filter_prepare(struct log_filter *filter);
bool log_filter_passes(const struct log_filter *filter, const json_t *line);

/* For a person to read. */
void log_line_print(json_t *line);
