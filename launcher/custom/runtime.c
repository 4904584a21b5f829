/* The supervisor's side of a custom plan. */
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "launcher/custom/custom.h"
#include "launcher/runtime.h"

static int
join_namespaces(const struct plan_custom *custom)
{
	int users = custom->fds[CUSTOM_FD_USERNS], pids = custom->fds[CUSTOM_FD_PIDNS];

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
	long flags = CLONE_PARENT | CLONE_NEWNS | setup->plan->custom->namespaces | SIGCHLD;
	pid_t member = fork();
	int status = 0;

	if (member == 0) {
		long init = syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);

		if (init == 0)
			custom_main(setup);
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
	const struct plan_custom *custom = setup->plan->custom;
	const uint64_t *limits = setup->plan->limits;

	if (!cgroup && custom_has(setup, CUSTOM_AS_PID_1) &&
	    (limits[LIMIT_MEMORY] != LIMIT_NONE || limits[LIMIT_TASKS] != LIMIT_NONE))
		return error_set(-ENOTSUP, "--as-pid-1 with --memory or --tasks needs a cgroup: %s",
				 setup->warning);
	TRY(join_namespaces(custom));
	if (custom->fds[CUSTOM_FD_PIDNS] >= 0 && custom_unshares(setup, CLONE_NEWPID))
		return clone_by_proxy(setup, cgroup, spawned);
	return runtime_clone(setup, cgroup, custom_main, spawned);
}

/* Below a reaper, the command may have made a process group of its own. */
static void
signal_group(pid_t init, int signal)
{
	pid_t command = kill(-init, signal) == 0 ? find_child(init, false) : -1;

	if (command > 0 && getpgid(command) == command)
		kill(-command, signal);
}

/*
 * The first process may be the command itself, and so reads no order but the one to begin. Signals
 * are sent only if it has been detached, and so leads a process group.
 */
static void
order(const struct spawned *spawned, struct order order)
{
	static const int signals[ORDER_KIND_COUNT] = {
		[ORDER_FREEZE] = SIGSTOP, [ORDER_THAW] = SIGCONT, [ORDER_CANCEL] = SIGKILL
	};

	if (order.kind == ORDER_THAW)
		send(spawned->channel, &order, sizeof(order), MSG_NOSIGNAL | MSG_DONTWAIT);
	if (order.kind == ORDER_CANCEL)
		pidfd_send_signal(spawned->pidfd, SIGKILL, NULL, 0);
	if (spawned->child > 0)
		signal_group(spawned->child, signals[order.kind] ?: order.signal);
}

const struct runtime custom_runtime = { .spawn = spawn, .order = order };
