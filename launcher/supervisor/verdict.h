/* From how a run ended to its outcome, exit status and message. The same for every engine. */
#pragma once

#include "plan/result.h"

enum stop_cause {
	STOP_NONE, /* the command ended by itself */
	STOP_TIMEOUT,
	STOP_MEMORY,
	STOP_WORK_SIZE,
	STOP_TASKS,
	STOP_CANCELLED,
};

struct verdict {
	enum stop_cause cause;
	int status;       /* the command's wait status */
	uint32_t reached; /* LIMIT_BIT()s that it came up against without being stopped */
};

/* The cause for a set of LIMIT_BIT()s that were exceeded. */
enum stop_cause verdict_cause_of(uint32_t exceeded);

void verdict_pass(const struct verdict *verdict, const struct plan *plan, struct result *result);
