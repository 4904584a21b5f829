/* Memory and tasks where no cgroup counts them. Start from zeroes. */
#pragma once

#include "plan/plan.h"

/* Opened by init inside the sandbox, before the command starts. -1 where there is none. */
struct watch_view {
	int proc;     /* the sandbox's /proc, in which pid 1 is init and is not counted */
	int tmp, shm; /* the tmpfs at /tmp, and the one at /dev/shm */
	int segments; /* /proc/sysvipc/shm, open for reading */
	int memory;   /* under gVisor: the file that holds every page of the command's */
};

struct watch_report {
	uint32_t reached;  /* LIMIT_BIT()s that the run has come up against so far */
	uint32_t exceeded; /* those that it has gone past: it must be stopped */
	uint64_t peak_memory;
	uint64_t most_tasks; /* in two listings running; noted only above the limit */
};

struct sampler {
	uint64_t bound, bytes; /* the quick upper bound and the true figure, when last measured */
	uint64_t host_free;    /* the host's free memory at that time */
	uint64_t measured_at, cost_ms;
	uint64_t last_bytes, last_tasks, changed_at; /* of the quick count; 0 is now */
};

/* Takes one sample, adds what it shows to the report, and returns when the next is due. */
uint64_t sample_take(struct sampler *sampler, const struct watch_view *view,
		     const uint64_t limits[LIMIT_COUNT], struct watch_report *report);

uint64_t sample_tasks(const struct watch_view *view); /* that there are now */
