/* All that a sandbox's first process knows. A child of the supervisor starts with a copy. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "base/clock.h"
#include "launcher/protocol.h"

/* Init is born in these. It makes the others beside the mounts, and the cgroup's in its cgroup. */
#define FIRST_NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID)

struct setup {
	const struct sandbox_plan *plan;
	const char *roots; /* these four are as in struct sandbox_options */
	const void *engine_data;
	bool spare, wants_terminal;
	int channel;          /* to the supervisor */
	bool within;          /* the user namespace is there already, and is not to be made */
	bool ids_are_mapped;  /* by whoever made that namespace */
	bool inherits_limits; /* init descends from the caller, and has its rlimits */
	bool has_filter;      /* Osabox's own, to which the command's must be added */
	bool has_cgroup;
	bool caps_pids;      /* with none, root's tasks are held by its namespace's pid_max */
	const char *warning; /* why there is none */
	uid_t uid, host_uid; /* the caller's, in the new user namespace and outside it */
	gid_t gid, host_gid;
	uint64_t held[LIMIT_COUNT]; /* the plan's limits, and what the engine needs */
	int fds[SANDBOX_FD_COUNT];  /* these two go out with REPORT_READY */
	int resolver; /* where sockets cannot be handed out: a pair's end for the queries; or -1 */
	uint64_t namespaces[NAMESPACE_KINDS];
	uint32_t (*find_reached)(void); /* optional: at the end, the limits that only init sees */

	/* From REQUEST_EXEC on. */
	struct command_plan command;
	struct inherited inherited;
	uint64_t deadline;
	int terminal, master; /* the two ends of the command's pty, or -1 */
	int relay_socket; /* to which the master is relayed where it cannot be handed out; or -1 */
};

static inline struct setup
setup_initial(const struct sandbox_plan *plan)
{
	struct setup setup = { plan,           .channel = -1,    .deadline = CLOCK_NEVER,
			       .terminal = -1, .master = -1,     .relay_socket = -1,
			       .resolver = -1, .uid = plan->uid, .gid = plan->gid };

	memcpy(setup.held, plan->limits, sizeof(setup.held));
	/* The limit counts the reaper of each job, and so is raised by that of the first. */
	if (plan->kept && setup.held[LIMIT_TASKS] != LIMIT_NONE)
		setup.held[LIMIT_TASKS]++;
	FOR_EACH(fd, setup.fds)
		*fd = -1;
	return setup;
}

static inline bool
setup_is_isolated(const struct setup *setup)
{
	return setup->plan->engine != PLAN_ENGINE_NONE;
}

/* One stage of init's set-up. It returns 0, or a negative errno with a message. */
struct stage {
	int (*run)(struct setup *setup);
};
