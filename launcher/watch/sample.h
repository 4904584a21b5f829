/* Memory and tasks where no cgroup counts them. Start from zeroes. */
#pragma once

#include "launcher/watch/watch.h"

struct sampler {
	uint64_t bound, bytes; /* the quick upper bound and the true figure, when last measured */
	uint64_t host_free;    /* the host's free memory at that time */
	uint64_t measured_at, cost_ms;
	uint64_t last_bytes, last_tasks, changed_at; /* of the quick count */
};

/* Takes one sample, adds what it shows to the report, and returns when the next is due. */
uint64_t sample_take(struct sampler *sampler, const struct watch_view *view,
		     const uint64_t limits[LIMIT_COUNT], struct watch_report *report);
