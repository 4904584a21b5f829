/*
 * The audit log: audit.jsonl in the state directory, one JSON object a line, each with
 * `version`, `time` and `event`. Any number of processes may append at once. The lines of a
 * session that is past its share (share.h) go to the overflow, where it rotates only its own.
 */
#pragma once

#include "plan/command.h"
#include "plan/json.h"

#define AUDIT_VERSION 1
#define AUDIT_NAME "audit.jsonl"
#define AUDIT_OVERFLOW AUDIT_NAME ".overflow"
#define AUDIT_FILES 5          /* of the log: NAME, and NAME.1 (the newest) and up */
#define AUDIT_OVERFLOW_FILES 4 /* for each of those */
#define AUDIT_HISTORY_MAX (AUDIT_FILES * AUDIT_OVERFLOW_FILES)
#define AUDIT_FILE_SIZE (8 << 20) /* a file of this size is full */
#define AUDIT_LINE_MAX (256 << 10)
#define AUDIT_ARGV_BYTES 8192 /* of a command, counting one for each argument's end */

/* `file` may be -1, and must be in a forked process: a shared descriptor shares its lock. */
struct audit {
	int directory, file;
};

/* Opens the user's log. Call it before the run: one that cannot be logged does not start. */
int audit_open(struct audit *audit);

/* Appends `fields`, an object that stays the caller's, as one line; rotates a full log first. */
int audit_append(struct audit *audit, const char *event, json_t *fields);

/* Who runs what and where, of bounded size: a new object, with which a run's line begins. */
json_t *audit_describe(const struct sandbox_plan *plan, const struct command_plan *command);

/* Appends the line of a run that ended or was refused; abridged, if it does not fit whole. */
int audit_run(struct audit *audit, const struct sandbox_plan *plan,
	      const struct command_plan *command, const struct result *result);

void audit_close(struct audit *audit);

/* Opens the files of AUDIT_NAME or AUDIT_OVERFLOW for reading, oldest first. Returns how many. */
int audit_open_history(int directory, const char *name, int files[AUDIT_HISTORY_MAX]);
