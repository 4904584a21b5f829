/* What runs use, as the host's /proc shows it. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

struct usage {
	uint64_t tasks, memory, cpu_ms;
};

/* Every process, at about one moment. */
struct usage_table {
	struct usage_row *items;
	size_t count;
};

void usage_read_table(struct arena *arena, struct usage_table *table);

/* Sums over the descendants of `init`. False unless that is a process of `owner`. */
bool usage_sum(const struct usage_table *table, pid_t init, uid_t owner, struct usage *sum);

/* Opens /proc/PID, which pins the process, if it is one of `owner`. Else a negative errno. */
int usage_open_process(pid_t pid, uid_t owner);
