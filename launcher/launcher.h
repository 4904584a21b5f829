/* What front ends see of the engines. The picture of the processes is in supervisor/sandbox.h. */
#pragma once

#include <sys/types.h>

#include "plan/result.h"

enum launcher_via {
	LAUNCHER_VIA_AUTO,
	LAUNCHER_VIA_DIRECT,
	LAUNCHER_VIA_HELPER,
	LAUNCHER_VIA_COUNT,
};

extern const char *const launcher_via_names[LAUNCHER_VIA_COUNT];

#define LAUNCHER_NAMESPACE_COUNT 6

extern const char *const launcher_namespace_names[LAUNCHER_NAMESPACE_COUNT]; /* in /proc/PID/ns */

/* How this host would really carry a plan out. */
struct launcher_offer {
	enum launcher_via via; /* direct or helper */
	enum enforcer enforced_by;
	uint32_t watched; /* LIMIT_BIT()s that the supervisor watches; the kernel holds the rest */
	pid_t init;       /* as the host numbers it; every process of the run descends from it */
	uint64_t limits[LIMIT_COUNT]; /* as enforced: affinity, for one, knows only whole CPUs */
	uint64_t namespaces[LAUNCHER_NAMESPACE_COUNT]; /* init's, by inode, if the plan asks */
	int landlock;                                  /* the ABI in use, or 0 */
	char no_cgroup[ERROR_TEXT_MAX]; /* under ENFORCER_RLIMIT: why, and the remedy */
};

/* Says that a run is to come, so that what is slow to start can do so while its plan is made. */
void launcher_expect(enum launcher_via via);

/* Builds the plan's sandbox without running anything. Fails as launcher_run() would. */
int launcher_probe(const struct plan *plan, enum launcher_via via, struct launcher_offer *offer);

/* Whoever serves the sandbox's listening sockets, within the launcher's loop. */
struct launcher_companion {
	int (*begin)(void *context, int *listeners); /* takes them, and returns what to poll */
	void (*step)(void *context);                 /* when that is readable */
	void *context;
};

/*
 * Runs the plan in the foreground, with this process's streams, terminal and signals.
 * `closed` is what fd_reserve_standard() returned. Every failure becomes the result.
 * Report that, and then give what this returned to launcher_release().
 */
struct run *launcher_run(const struct plan *plan, enum launcher_via via, int closed,
			 const struct launcher_companion *companion, struct result *result);

/*
 * Runs a custom plan as bubblewrap would. The command gets each descriptor that is open and not
 * close-on-exec, and this process then closes those above 2. Once the sandbox has its namespaces,
 * and before anything runs in it, `born` is told its first process; it may fail the run. No signal
 * is caught unless the run has a limit or goes through the helper. There is nothing to release.
 */
void launcher_run_custom(const struct plan *plan, enum launcher_via via, int closed,
			 int (*born)(void *context, const struct launcher_offer *offer),
			 void *context, struct result *result);

/* Waits until the kernel has taken the sandbox down. Takes NULL. */
void launcher_release(struct run *run);

/*
 * Call it once all is stored and released, and before the last messages. It shows the last of the
 * command's terminal. Nobody may be reading, so from here on this process exits with `status`
 * at a signal to end, or soon after the run's timeout.
 */
void launcher_wind_up(int status);
