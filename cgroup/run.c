/* A run's cgroup, under either version. */
#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define FULL_PERCENT 90

static const struct cgroup_version *
host_version(void)
{
	return cgroup_find_mounts() == 2 ? &cgroup_v2 : &cgroup_v1;
}

int
cgroup_probe(void)
{
	const struct cgroup_version *version = host_version();

	TRY(version->probe(CGROUP_ALL_CONTROLLERS));
	return version->number;
}

int
cgroup_create(const struct cgroup_limits *limits, struct cgroup_run **run)
{
	struct cgroup_run *made = must(malloc(sizeof(*made)));
	int code;

	*made = (struct cgroup_run){
		.version = host_version(),
		.controllers = CGROUP_BIT(CGROUP_MEMORY), /* it also measures the peak */
		.parent = -1,
		.directory = -1,
		.borrowed = -1,
		.alarm = -1,
	};
	if (limits->tasks <= CGROUP_TASKS_MAX)
		made->controllers |= CGROUP_BIT(CGROUP_PIDS);
	if (limits->cpus <= CGROUP_CPUS_MAX)
		made->controllers |= CGROUP_BIT(CGROUP_CPU);

	code = made->version->create(made, limits);
	if (code < 0) {
		cgroup_destroy(made);
		return code;
	}
	*run = made;
	return made->version->number;
}

int
cgroup_directory(const struct cgroup_run *run)
{
	return run->version == &cgroup_v2 ? run->directory : -1;
}

int
cgroup_attach(struct cgroup_run *run, pid_t pid)
{
	return run->version->attach(run, pid);
}

int
cgroup_alarm(const struct cgroup_run *run)
{
	return run->alarm;
}

void
cgroup_read(struct cgroup_run *run, struct cgroup_usage *usage)
{
	run->version->read(run, usage);
}

bool
cgroup_memory_is_full(const struct cgroup_run *run)
{
	static const char *const reclaimable[] = { "active_file", "inactive_file",
						   "slab_reclaimable" };
	uint64_t used, limit;

	if (run->version != &cgroup_v2 ||
	    !cgroup_read_number(run->directory, "memory.events", "max"))
		return false;
	limit = cgroup_read_number(run->directory, "memory.max", NULL);
	used = cgroup_read_number(run->directory, "memory.current", NULL);
	FOR_EACH(key, reclaimable) {
		uint64_t bytes = cgroup_read_number(run->directory, "memory.stat", *key);

		used -= MIN(used, bytes);
	}
	return limit > 0 && used >= limit / 100 * FULL_PERCENT;
}

void
cgroup_list_fds(const struct cgroup_run *run, int fds[CGROUP_FDS])
{
	fds[0] = run->parent;
	fds[1] = run->directory;
	fds[2] = run->borrowed;
}

void
cgroup_destroy(struct cgroup_run *run)
{
	if (!run)
		return;
	cgroup_release(run, run->version->remove);
	if (run->borrowed >= 0)
		cgroup_step_back(run);
	fd_close(&run->alarm);
	fd_close(&run->directory);
	fd_close(&run->parent);
	fd_close(&run->borrowed);
	free(run);
}
