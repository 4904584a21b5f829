#include "plan/limit.h"

const struct limit_kind limit_kinds[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { "memory", 1 << 30, units_parse_size, units_size },
	[LIMIT_CPUS] = { "cpus", 2000, units_parse_cpus, units_cpus },
	[LIMIT_TASKS] = { "tasks", 64, units_parse_count, units_count },
	[LIMIT_TIMEOUT] = { "timeout", 60000, units_parse_duration, units_duration },
	[LIMIT_TMP_SIZE] = { "tmp_size", 256 << 20, units_parse_size, units_size },
	[LIMIT_WORK_SIZE] = { "work_size", 256 << 20, units_parse_size, units_size },
};

struct units_text
limit_text(enum limit limit, uint64_t value)
{
	if (value == LIMIT_NONE)
		return (struct units_text){ "none" };
	return limit_kinds[limit].format(value);
}
