/*
 * cgroup v1 has a hierarchy for each controller, and a run has a cgroup in each. The lock is held
 * on the one in the memory hierarchy.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

/* The hierarchy with the lock is the last to lose a cgroup. */
static const int hierarchies[] = { CGROUP_PIDS, CGROUP_CPU, CGROUP_CPUACCT, CGROUP_MEMORY };

struct setting {
	const char *file;
	uint64_t value;
	int hierarchy;
	bool wanted;
};

/* Opens the admin's group in one hierarchy, or with a `name` the cgroup below it. */
static int
open_group(int hierarchy, const char *name)
{
	char path[2 * PATH_MAX];

	if (!*cgroup_mounts[hierarchy])
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/" CGROUP_GROUP "/%s", cgroup_mounts[hierarchy], name);
	return fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
}

static bool
is_delegated(int hierarchy)
{
	AUTO_CLOSE int group = open_group(hierarchy, "");

	return group >= 0 && faccessat(group, ".", W_OK, AT_EACCESS) == 0 &&
	       faccessat(group, "tasks", W_OK, AT_EACCESS) == 0;
}

static uint64_t
read_number(int hierarchy, const char *name, const char *file, const char *key)
{
	AUTO_CLOSE int directory = open_group(hierarchy, name);

	return directory < 0 ? 0 : cgroup_read_number(directory, file, key);
}

static int
check_delegated(unsigned controllers)
{
	AUTO_CLOSE int group = open_group(CGROUP_MEMORY, "");

	if (group == -ENOENT)
		return error_set(-ENOTSUP, "This host has no cgroup v2, and no v1 group "
					   "named " CGROUP_GROUP ". " CGROUP_RUN_SETUP);
	for (int i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
		if ((controllers & CGROUP_BIT(i)) && !is_delegated(i))
			return error_set(
				-ENOTSUP,
				"The %s controller is not delegated to you. " CGROUP_RUN_SETUP,
				cgroup_controller_names[i]);
	return 0;
}

/* Hierarchies may be mounted together, so the cgroup may be there already. */
static int
make_everywhere(const char *name)
{
	FOR_EACH(hierarchy, hierarchies) {
		AUTO_CLOSE int group = is_delegated(*hierarchy) ? open_group(*hierarchy, "") : -1;

		if (group >= 0 && mkdirat(group, name, 0755) < 0 && errno != EEXIST)
			return error_set(-errno,
					 "Cannot make the cgroup %s/" CGROUP_GROUP "/%s: %m.",
					 cgroup_mounts[*hierarchy], name);
	}
	return 0;
}

/* v1 refuses a share above the parent's, where v2 lets the lower one bind. */
static bool
parent_binds_first(struct cgroup_bandwidth share)
{
	int64_t quota = (int64_t)read_number(CGROUP_CPU, "", "cpu.cfs_quota_us", NULL);
	uint64_t period = read_number(CGROUP_CPU, "", "cpu.cfs_period_us", NULL);

	return quota > 0 && period > 0 &&
	       (double)quota / (double)period <= (double)share.quota_us / (double)share.period_us;
}

static int
make_with_limits(const struct cgroup_run *run, const struct cgroup_limits *limits)
{
	struct cgroup_bandwidth share = cgroup_bandwidth(limits->cpus);
	bool memory = limits->memory != CGROUP_NO_LIMIT;
	bool swap = faccessat(run->directory, "memory.memsw.limit_in_bytes", F_OK, 0) == 0;
	bool cpu = (run->controllers & CGROUP_BIT(CGROUP_CPU)) && !parent_binds_first(share);
	const struct setting settings[] = {
		{ "memory.limit_in_bytes", limits->memory, CGROUP_MEMORY, memory },
		{ "memory.memsw.limit_in_bytes", limits->memory, CGROUP_MEMORY, memory && swap },
		{ "memory.swappiness", 0, CGROUP_MEMORY, memory },
		{ "pids.max", limits->tasks, CGROUP_PIDS,
		  run->controllers & CGROUP_BIT(CGROUP_PIDS) },
		{ "cpu.cfs_period_us", share.period_us, CGROUP_CPU, cpu },
		{ "cpu.cfs_quota_us", share.quota_us, CGROUP_CPU, cpu },
	};

	TRY(make_everywhere(run->name));
	FOR_EACH(setting, settings) {
		AUTO_CLOSE int directory = open_group(setting->hierarchy, run->name);

		if (setting->wanted)
			TRY(cgroup_set_number(directory, setting->file, setting->value));
	}
	return 0;
}

static int
set_alarm(struct cgroup_run *run)
{
	AUTO_CLOSE int control = fd_open(run->directory, "memory.oom_control", O_RDONLY, 0, 0);

	TRY(control);
	run->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (run->alarm < 0)
		return -errno;
	return fd_write_file(run->directory, "cgroup.event_control", "%d %d", run->alarm, control);
}

static int
v1_remove(UNUSED int parent, const char *name)
{
	FOR_EACH(hierarchy, hierarchies) {
		AUTO_CLOSE int group = open_group(*hierarchy, "");

		if (group >= 0 && unlinkat(group, name, AT_REMOVEDIR) < 0 && errno == EBUSY)
			return -EBUSY;
	}
	return 0;
}

static int
v1_create(struct cgroup_run *run, const struct cgroup_limits *limits)
{
	int code;

	TRY(check_delegated(run->controllers));
	run->parent = open_group(CGROUP_MEMORY, "");
	if (run->parent < 0)
		return error_set(run->parent, "Cannot open the cgroup " CGROUP_GROUP ": %m.");
	cgroup_sweep(run->parent, v1_remove);
	TRY(cgroup_claim(run));
	TRY(make_with_limits(run, limits));
	code = set_alarm(run);
	return code < 0 ? error_set(code, "Cannot watch the cgroup's memory: %m.") : 0;
}

static int
v1_attach(struct cgroup_run *run, pid_t pid)
{
	FOR_EACH(hierarchy, hierarchies) {
		AUTO_CLOSE int directory = open_group(*hierarchy, run->name);

		if (directory != -ENOENT)
			TRY(cgroup_set_number(directory, "cgroup.procs", pid));
	}
	return 0;
}

static void
v1_read(struct cgroup_run *run, struct cgroup_usage *usage)
{
	/* The alarm comes before the kernel's kill, which the caller's own may forestall. */
	struct pollfd alarm = { .fd = run->alarm, .events = POLLIN };
	bool alarmed = poll(&alarm, 1, 0) > 0;
	uint64_t kills = cgroup_read_number(run->directory, "memory.oom_control", "oom_kill");

	*usage = (struct cgroup_usage){
		.peak_memory =
			cgroup_read_number(run->directory, "memory.max_usage_in_bytes", NULL),
		.cpu_ms = read_number(CGROUP_CPUACCT, run->name, "cpuacct.usage", NULL) / 1000000,
		.out_of_memory = MAX(kills, (uint64_t)alarmed),
		.tasks_refused = read_number(CGROUP_PIDS, run->name, "pids.events", "max"),
	};
}

const struct cgroup_version cgroup_v1 = {
	.number = 1,
	.probe = check_delegated,
	.create = v1_create,
	.attach = v1_attach,
	.read = v1_read,
	.remove = v1_remove,
};
