/* The supervisor's side of a sandbox of osabox-bwrap's. */
#include "bwrap/engine.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"
#include "bwrap/init.h"

static int
join_namespaces(const struct bwrap_plan *plan)
{
	int users = plan->fds[BWRAP_FD_USERNS], pids = plan->fds[BWRAP_FD_PIDNS];

	if (users >= 0 && setns(users, CLONE_NEWUSER) < 0)
		return errno == EINVAL
			       ? error_set(-errno,
					   "Joining the specified user namespace failed, it might "
					   "not be a descendant of the current user namespace.")
			       : error_set(-errno, "Joining specified user namespace failed: %m");
	if (pids >= 0 && setns(pids, CLONE_NEWPID) < 0)
		return error_set(-errno, "Setting pidns failed: %m");
	return 0;
}

/* The youngest child of a process with one thread, or its eldest. */
static pid_t
find_child(pid_t parent, bool youngest)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children children;

	program_list_children(&arena, arena_printf(&arena, "%d/task/%d", parent, parent),
			      &children);
	return children.count ? children.items[youngest ? children.count - 1 : 0] : -ESRCH;
}

/* Only a member of a pid namespace can make one below it. That one gives us the child. */
static int
clone_by_proxy(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	long flags = CLONE_PARENT | CLONE_NEWNS | bwrap_plan_of(setup)->namespaces | SIGCHLD;
	pid_t member = fork();
	int status = 0;

	if (member == 0) {
		long init = syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);

		if (init == 0)
			bwrap_init_main(setup);
		_exit(init < 0 ? errno : 0);
	}
	if (member < 0 || waitpid(member, &status, 0) < 0 || status != 0)
		return error_set(status ? -WEXITSTATUS(status) : -errno, "unshare pid ns: %m");
	spawned->init = spawned->child = find_child(getpid(), true);
	spawned->pidfd = pidfd_open(spawned->init, 0);
	if (spawned->pidfd < 0)
		return error_set(-errno, "cannot find the sandbox's first process: %m");
	return cgroup ? cgroup_attach(cgroup, spawned->init) : 0;
}

static int
spawn(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	const struct bwrap_plan *plan = bwrap_plan_of(setup);
	const uint64_t *limits = setup->plan->limits;

	if (!cgroup && bwrap_has(setup, BWRAP_AS_PID_1) &&
	    (limits[LIMIT_MEMORY] != LIMIT_NONE || limits[LIMIT_TASKS] != LIMIT_NONE))
		return error_set(-ENOTSUP, "--as-pid-1 with --memory or --tasks needs a cgroup: %s",
				 setup->warning);
	spawned->may_linger =
		!plan_has_limits(setup->plan) && !bwrap_has(setup, BWRAP_DIE_WITH_PARENT);
	TRY(join_namespaces(plan));
	if (plan->fds[BWRAP_FD_PIDNS] >= 0 && bwrap_unshares(setup, CLONE_NEWPID))
		return clone_by_proxy(setup, cgroup, spawned);
	return engine_clone(setup, CLONE_NEWNS | plan->namespaces, cgroup, bwrap_init_main,
			    spawned);
}

/* Below a reaper, the command may have made a process group of its own. */
static void
signal_group(pid_t init, int signal)
{
	pid_t command = kill(-init, signal) == 0 ? find_child(init, false) : -1;

	if (command > 0 && getpgid(command) == command)
		kill(-command, signal);
}

/* Signals are sent only if init has left our session, and so leads a process group. */
static void
control(const struct spawned *spawned, enum request_type type, uint32_t value)
{
	static const int signals[REQUEST_TYPE_COUNT] = {
		[REQUEST_FREEZE] = SIGSTOP, [REQUEST_THAW] = SIGCONT, [REQUEST_CANCEL] = SIGKILL
	};

	if (type == REQUEST_CANCEL)
		pidfd_send_signal(spawned->pidfd, SIGKILL, NULL, 0);
	if (type != REQUEST_PROCEED && spawned->child > 0)
		signal_group(spawned->child, signals[type] ? signals[type] : (int)value);
}

/* The helper changes a little of what the options mean, so it is used only where it must be. */
static bool
prefers_direct(const struct sandbox_plan *plan, const void *data)
{
	return !plan_wants_cgroup(plan) || geteuid() == 0 ||
	       bwrap_check_for_helper(plan, data) < 0 || cgroup_probe() > 0;
}

const struct engine bwrap_engine = {
	.spawn = spawn,
	.control = control,
	.wants_enforcer = plan_wants_cgroup,
	.prefers_direct = prefers_direct,
	.send = bwrap_send,
	.receive = bwrap_receive,
	.release = bwrap_release,
};
