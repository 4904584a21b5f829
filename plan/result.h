/* How a run ended, as plain data. */
#pragma once

#include "base/error.h"
#include "plan/plan.h"

enum {
	EXIT_TIMEOUT = 124,
	EXIT_REFUSED = 125,
	EXIT_NOT_EXECUTABLE = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNALED = 128, /* plus the signal */
};

enum outcome {
	OUTCOME_ERROR,
	OUTCOME_EXITED,
	OUTCOME_SIGNALED,
	OUTCOME_TIMEOUT,
	OUTCOME_MEMORY,
	OUTCOME_DISK,
	OUTCOME_CANCELLED,
	OUTCOME_COUNT,
};

enum enforcer {
	ENFORCER_NONE,
	ENFORCER_RLIMIT,
	ENFORCER_CGROUP1,
	ENFORCER_CGROUP2,
	ENFORCER_COUNT,
};

extern const char *const outcome_names[OUTCOME_COUNT];
extern const char *const enforcer_names[ENFORCER_COUNT];

#define RESULT_DENIALS_MAX 32

struct result_denial {
	const char *host, *kind, *reason;
};

struct result_egress {
	uint64_t requests, bytes;
	bool out_of_requests, out_of_bytes;
	struct {
		struct result_denial *items;
		size_t count;
	} denied; /* each host and kind once */
};

#define RESULT_PATHS_MAX 1000 /* in each list */

/* Paths relative to the work directory. */
struct result_changes {
	bool known; /* a snapshot was made */
	struct strings added, modified, deleted;
	struct strings skipped; /* changed, and not restorable */
	struct strings held;
	bool truncated;
};

#define RESULT_HINTS_MAX 8

/* Why something was denied. All of its text is safe to show. */
struct result_hint {
	const char *kind, *subject, *message;
	const char *policy; /* the line that would allow it, or NULL */
};

struct result {
	const char *id; /* the run's */
	enum outcome outcome;
	enum enforcer enforced_by;
	int exit_code;       /* what `osabox run` exits with */
	int signal;          /* that ended the command, or 0 */
	uint32_t limits_hit; /* LIMIT_BIT()s */
	uint64_t wall_ms, cpu_ms, peak_memory;
	struct result_egress egress;
	struct result_changes changes;
	struct marks marks; /* of its session, as it ended */
	struct {
		struct result_hint items[RESULT_HINTS_MAX];
		size_t count;
	} hints;
	char message[ERROR_TEXT_MAX]; /* empty if Osabox has nothing to say */
};

#define RESULT_ID_LENGTH 12 /* hexadecimal digits */

void result_make_id(char id[RESULT_ID_LENGTH + 1]);

/* Makes it the result of a run that Osabox refused or failed, with error_text() as message. */
void result_fail(struct result *result);

/* Adds a sentence to the message. */
void result_say(struct result *result, const char *format, ...) PRINTF_LIKE(2);
