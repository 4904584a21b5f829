/* Making the namespaces, and what each needs before it can be used. */
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

/*
 * The others are made later, beside the mounts; the cgroup's once we are in the cgroup, its root.
 */
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID)

int
namespaces_refused(int code, const char *step)
{
	if (code == -EPERM || code == -EACCES) {
		error_record(code, "cannot %s: %m.", step);
		return ENGINE_DENIED;
	}
	if (code == -ENOSPC)
		return error_set(
			code,
			"cannot %s: a limit in /proc/sys/user/max_*_namespaces is reached. "
			"End some sandboxes, or ask the admin to raise it.",
			step);
	return error_set(code, "cannot %s: %m.", step);
}

/* Like fork(). `in_cgroup` says whether the child was born in `cgroup`, or must be moved. */
pid_t
namespaces_clone(const struct setup *setup, int cgroup, int *pidfd, bool *in_cgroup)
{
	const struct plan_custom *custom = setup->plan->custom;
	uint64_t asked = custom ? CLONE_NEWNS | custom->namespaces : NAMESPACES;
	uint64_t namespaces = asked & ~(setup->within ? CLONE_NEWUSER : 0);
	uint64_t flags = CLONE_PIDFD | (setup_is_isolated(setup) ? namespaces : 0);
	struct clone_args arguments = {
		.flags = flags | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
		.pidfd = (uintptr_t)pidfd,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup >= 0 ? cgroup : 0,
	};
	long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));

	*in_cgroup = pid >= 0 && cgroup >= 0;
	/* A container's filter cannot look into clone3's arguments, and so hides the call. */
	if (pid < 0 && errno == ENOSYS)
		pid = syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
	if (pid < 0)
		return namespaces_refused(-errno, setup_is_isolated(setup) ? "create the namespaces"
									   : "fork");
	return (pid_t)pid;
}

/* A process may map its own ids, and only those, once it has given up setgroups(). */
int
namespaces_write_maps(int proc, uid_t uid, uid_t outer_uid, gid_t gid, gid_t outer_gid)
{
	int status = fd_write_file(proc, "self/uid_map", "%u %u 1", uid, outer_uid);

	status = status ?: fd_write_file(proc, "self/setgroups", "deny");
	status = status ?: fd_write_file(proc, "self/gid_map", "%u %u 1", gid, outer_gid);
	return status < 0 ? namespaces_refused(status, "map the user's ids") : 0;
}

int
namespaces_map_ids(struct setup *setup)
{
	AUTO_CLOSE int proc = -1;

	if (setup->within)
		return 0;
	proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return namespaces_write_maps(proc, setup->uid, setup->host_uid, setup->gid,
				     setup->host_gid);
}

int
namespaces_enter_ipc_and_uts(UNUSED struct setup *setup)
{
	if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return namespaces_refused(-errno, "create the namespaces");
	if (sethostname(PLAN_HOSTNAME, strlen(PLAN_HOSTNAME)) < 0 || setdomainname("(none)", 6) < 0)
		return namespaces_refused(-errno, "set the host name");
	return 0;
}

int
namespaces_enter_cgroup(UNUSED struct setup *setup)
{
	return unshare(CLONE_NEWCGROUP) < 0
		       ? namespaces_refused(-errno, "create the cgroup namespace")
		       : 0;
}
