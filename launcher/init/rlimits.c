/* Core dumps, and what the kernel can hold for us with no cgroup. The watch does the rest. */
#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/init/stages.h"

/* Once past it, a pid namespace never again hands out a lower pid. */
#define FIRST_REUSED_PID 300
#define LARGEST_PID_MAX (1 << 22)

/* Before Linux 6.14 there is one pid_max, the host's, and a root caller could write it. */
static bool
has_own_pid_max(void)
{
	struct utsname system;
	unsigned long major, minor;
	char *dot;

	if (uname(&system) < 0)
		return false;
	major = strtoul(system.release, &dot, 10);
	minor = *dot == '.' ? strtoul(dot + 1, NULL, 10) : 0;
	return major > 6 || (major == 6 && minor >= 14);
}

/* The kernel accepts no pid_max below 8 for each processor. Under podman init may not write it. */
static bool
can_cap_pids(const struct setup *setup, uint64_t tasks)
{
	return setup->plan->engine != PLAN_ENGINE_PODMAN && has_own_pid_max() &&
	       FIRST_REUSED_PID + tasks <= LARGEST_PID_MAX &&
	       FIRST_REUSED_PID + tasks >= 8 * (uint64_t)sysconf(_SC_NPROCESSORS_CONF) &&
	       access("/proc/sys/kernel/ns_last_pid", F_OK) == 0;
}

/* RLIMIT_NPROC does not bind root, so its pid namespace gets just that many pids to hand out. */
static int
cap_pids(const struct setup *setup, uint64_t tasks)
{
	if (getpid() != 1 || !setup->caps_pids)
		return 0;
	TRY(fd_write_file(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", "%d", FIRST_REUSED_PID));
	return fd_write_file(AT_FDCWD, "/proc/sys/kernel/pid_max", "%" PRIu64,
			     FIRST_REUSED_PID + tasks);
}

/* Set inside the user namespace, the limit counts only its tasks: init and a builder too. */
static int
limit_tasks(const struct setup *setup, uint64_t tasks)
{
	struct rlimit limit;

	if (tasks == LIMIT_NONE)
		return 0;
	if (getrlimit(RLIMIT_NPROC, &limit) < 0)
		return -errno;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, tasks + 1 + setup->within);
	if (setrlimit(RLIMIT_NPROC, &limit) < 0)
		return -errno;
	return cap_pids(setup, tasks);
}

static uint64_t
whole_cpus(uint64_t thousandths)
{
	return howmany(thousandths, 1000);
}

/* Counting from the processor that we are on spreads sandboxes over the machine. */
static int
limit_cpus(uint64_t thousandths)
{
	cpu_set_t allowed, chosen;
	int first = MAX(sched_getcpu(), 0);

	if (thousandths == LIMIT_NONE)
		return 0;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return -errno;
	if ((uint64_t)CPU_COUNT(&allowed) <= whole_cpus(thousandths))
		return 0;
	CPU_ZERO(&chosen);
	for (int i = first; (uint64_t)CPU_COUNT(&chosen) < whole_cpus(thousandths); i++)
		if (CPU_ISSET(i % CPU_SETSIZE, &allowed))
			CPU_SET(i % CPU_SETSIZE, &chosen);
	return sched_setaffinity(0, sizeof(chosen), &chosen) < 0 ? -errno : 0;
}

int
rlimits_apply(struct setup *setup)
{
	int status;

	if (setup->has_cgroup)
		return 0;
	status = limit_tasks(setup, setup->held[LIMIT_TASKS]);
	if (status < 0)
		return error_set(status, "cannot limit the number of tasks: %m.");
	status = limit_cpus(setup->plan->limits[LIMIT_CPUS]);
	return status < 0 ? error_set(status, "cannot limit the processors: %m.") : 0;
}

/*
 * Where core_pattern is a pipe, a crash starts the host's handler as root, and gives it memory that
 * the command chose. The kernel does so at any limit, even 0, except for exactly 1. That is also
 * too small for a core file. A hard limit of 0 cannot be raised from inside a user namespace.
 */
int
rlimits_stop_core_dumps(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_CORE, &limit) < 0)
		return error_set(-errno, "cannot read the limit on core dumps: %m.");
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, 1);
	if (setrlimit(RLIMIT_CORE, &limit) < 0)
		return error_set(-errno, "cannot switch core dumps off: %m.");
	return 0;
}

void
rlimits_describe(struct setup *setup, struct enforcement *enforcement)
{
	uint64_t *limits = enforcement->limits;

	enforcement->watched |= LIMIT_BIT(LIMIT_MEMORY);
	if (setup->host_uid == 0 && limits[LIMIT_TASKS] != LIMIT_NONE) {
		setup->caps_pids = can_cap_pids(setup, setup->held[LIMIT_TASKS]);
		enforcement->watched |= setup->caps_pids ? 0 : LIMIT_BIT(LIMIT_TASKS);
	}
	if (limits[LIMIT_CPUS] != LIMIT_NONE)
		limits[LIMIT_CPUS] = whole_cpus(limits[LIMIT_CPUS]) * 1000;
}
