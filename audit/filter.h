/* Which lines of the audit log were asked for. */
#pragma once

#include "base/clock.h"
#include "plan/json.h"

/* A line must pass every filter that is set, by having any one of its values. */
struct audit_filter {
	struct strings agent, session, event, outcome, verdict, host;
	const char *since;
	struct clock_text earliest; /* `since`, as audit_filter_prepare() understood it */
};

/* Refuses what could never match. */
int audit_filter_prepare(struct audit_filter *filter);
bool audit_filter_passes(const struct audit_filter *filter, const json_t *line);
