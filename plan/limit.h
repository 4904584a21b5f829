/* The limits of a run, as one table: policy keys, flags, messages and JSON all come from it. */
#pragma once

#include "base/units.h"

#define LIMIT_NONE UINT64_MAX

enum limit {
	LIMIT_MEMORY,    /* bytes */
	LIMIT_CPUS,      /* thousandths of a CPU */
	LIMIT_TASKS,     /* processes and threads of the command; init is not counted */
	LIMIT_TIMEOUT,   /* milliseconds */
	LIMIT_TMP_SIZE,  /* bytes, in each of /tmp and /dev/shm */
	LIMIT_WORK_SIZE, /* bytes of growth in the work directory */
	LIMIT_COUNT,
};

#define LIMIT_BIT(limit) (1U << (limit))

struct limit_kind {
	const char *key; /* in the policy and in `limits_hit` */
	uint64_t fallback;
	int (*parse)(const char *text, uint64_t *value);
	struct units_text (*format)(uint64_t value);
};

extern const struct limit_kind limit_kinds[LIMIT_COUNT];

/* "1G", "60s", or "none". */
struct units_text limit_text(enum limit limit, uint64_t value);
