/* What `explain` reads out of a run's plans, as this host would enforce them. */
#pragma once

#include "plan/json.h"
#include "run/job.h"

enum explain_access {
	EXPLAIN_WRITABLE,  /* on the host */
	EXPLAIN_SCRATCH,   /* writable, and gone after the run */
	EXPLAIN_READ_ONLY, /* the host's */
	EXPLAIN_PROTECTED,
	EXPLAIN_HIDDEN,
	EXPLAIN_UNLISTED, /* made up inside, or missing on this host */
};

enum explain_access explain_access_of(const struct plan_mount *step);

json_t *explain_json(const struct job *job, const struct enforcement *enforcement);
