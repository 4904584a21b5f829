/*
 * The audit log: audit.jsonl in the state directory, one JSON object a line, each with
 * `version`, `time` and `event`. Any number of processes may append at once.
 */
#pragma once

#include "plan/json.h"

struct audit {
	int directory, file;
};

/* Opens the user's log. Call it before the run: one that cannot be logged does not start. */
int audit_open(struct audit *audit);

/* Appends `fields`, an object, as one line; rotates the log first if it is full. */
int audit_append(struct audit *audit, const char *event, json_t *fields);

/* Appends the line of a run that ended or was refused. */
int audit_run(struct audit *audit, const struct plan *plan, const struct result *result);

void audit_close(struct audit *audit);
