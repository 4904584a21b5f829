/*
 * Rung 3. The host's kernel builds the plan's file tree as for a native run, so what is read-only
 * or hidden stays so even for one who has taken gVisor's kernel over. Runsc serves that tree.
 *
 *   supervisor
 *   ┌───│────────────────────────── namespaces, cgroup ──┐
 *   │ outer init ── runsc ─┬─ gofer    serves the files  │
 *   │   │                  └─ sentry   gVisor's kernel   │
 *   │ ┌─│─────────────────────────────────┐              │
 *   │ │ osabox-init ── command ── ...     │              │
 *   │ └───────────────────────────────────┘              │
 *   └────────────────────────────────────────────────────┘
 *
 * The outer init is pid 1, and the bundle and runsc's state are in a tmpfs of its own. So however a
 * run ends, nothing of it is left.
 */
#include "launcher/engines/gvisor/parts.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "base/program.h"
#include "launcher/engines/engine.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"
#include "launcher/restriction.h"

/* What gVisor takes on the host for itself, and for each task inside. */
#define OWN_MEMORY (UINT64_C(32) << 20)
#define OWN_TASKS 256
#define HOST_TASKS_PER_TASK 16

/* runsc asks for a network namespace for each of its parts, but has none itself. */
static int
leave_network(UNUSED struct setup *setup)
{
	return unshare(CLONE_NEWNET | CLONE_NEWIPC) < 0
		       ? restriction_explain(-errno, "create the network namespace")
		       : 0;
}

/* gVisor takes a terminal only as it starts. */
static int
open_terminal(struct setup *setup)
{
	return setup->wants_terminal ? streams_open_terminal(setup) : 0;
}

static const struct stage stages[] = {
	{ init_die_with_supervisor },
	{ streams_close_inherited },
	{ namespaces_map_ids },
	{ rlimits_apply },
	{ leave_network },
	{ init_await_cgroup },
	{ namespaces_enter_cgroup },
	{ privileges_leave_session },
	{ privileges_leave_keyring },
	{ open_terminal },
	{ 0 },
};

/* The bundle will cover /tmp, where runsc may lie. */
static int
open_runsc(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = program_find_system(&arena, "runsc");
	int fd = path ? fd_open(AT_FDCWD, path, O_PATH, 0, 0) : -ENOENT;

	if (fd < 0)
		return error_set(fd, "rung 3 needs gVisor's runsc in " PROGRAM_SYSTEM_PATH
				     ": %m. Install it with `sudo apt-get install runsc`.");
	return fd;
}

static _Noreturn void
outer_main(struct setup *setup)
{
	struct ending ending = { 0 };
	int runsc, status;

	init_set_up(setup, stages);
	runsc = open_runsc();
	status = runsc < 0 ? runsc : bundle_make(setup);
	if (status >= 0)
		status = gvisor_relay_run(setup, runsc, status, &ending);
	if (status < 0)
		report_refusal(setup->channel, status);
	else
		report_ending(setup->channel, &ending);
	_exit(0);
}

static int
spawn(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	AUTO_CLOSE int runsc = open_runsc();

	TRY(runsc);
	/* As any other user, runsc would want newuidmap. Inside, init takes the plan's ids. */
	setup->uid = setup->gid = 0;
	return engine_clone(setup, FIRST_NAMESPACES, cgroup, outer_main, spawned);
}

static void
allow(uint64_t limits[LIMIT_COUNT])
{
	if (limits[LIMIT_MEMORY] != LIMIT_NONE)
		limits[LIMIT_MEMORY] += OWN_MEMORY;
	if (limits[LIMIT_TASKS] != LIMIT_NONE)
		limits[LIMIT_TASKS] = OWN_TASKS + limits[LIMIT_TASKS] * HOST_TASKS_PER_TASK;
}

const struct engine gvisor_engine = {
	.spawn = spawn,
	.allow = allow,
	.boots = true,
	.has_own_kernel = true,
};
