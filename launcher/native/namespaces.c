/* Making the namespaces, and what each needs before it can be used. */
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"
#include "launcher/native/stages.h"
#include "launcher/restriction.h"

/*
 * The others are made later, beside the mounts; the cgroup's once we are in the cgroup, its root.
 */
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID)

/* Set in a child of clone_exempt(). It is root there, as podman and gVisor both want. */
static bool ids_are_mapped;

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

/* Like fork(), but a failure is a negative errno. */
static pid_t
clone_into(uint64_t flags, int cgroup, int *pidfd, bool *in_cgroup)
{
	struct clone_args arguments = {
		.flags = flags | CLONE_PIDFD | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
		.pidfd = (uintptr_t)pidfd,
		.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling gets ours */
		.cgroup = cgroup >= 0 ? cgroup : 0,
	};
	long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));

	*in_cgroup = pid >= 0 && cgroup >= 0;
	/* A container's filter cannot look into clone3's arguments, and so hides the call. */
	if (pid < 0 && errno == ENOSYS)
		pid = syscall(SYS_clone, flags | CLONE_PIDFD | SIGCHLD, NULL, pidfd, NULL, NULL);
	return pid < 0 ? -errno : (pid_t)pid;
}

/*
 * clone_into(), with the user namespace of osabox-userns in place of a new one. Ubuntu restricts
 * only making one, and not for a process that has CAP_SYS_ADMIN where it is. So whoever joins this
 * one needs no AppArmor profile, and nor do runsc and crun, which make more below it.
 *
 * Nobody can leave a user namespace. So a short-lived child joins it, and clones a sibling.
 */
static pid_t
clone_exempt(uint64_t flags, int cgroup, int *pidfd, bool *in_cgroup)
{
	AUTO_CLOSE int user = restriction_make_namespace();
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	struct message_fds fds = { .items = { -1 } };
	struct {
		pid_t pid;
		int in_cgroup;
	} born = { -ECHILD, false };
	int ends[2];
	pid_t joiner;

	TRY(user);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	ours = ends[0];
	theirs = ends[1];
	joiner = fork();
	if (joiner < 0)
		return -errno;
	if (joiner == 0) {
		ids_are_mapped = true;
		born.pid = setns(user, CLONE_NEWUSER) < 0
				   ? -errno
				   : clone_into((flags & ~CLONE_NEWUSER) | CLONE_PARENT, cgroup,
						&fds.items[0], in_cgroup);
		if (born.pid == 0)
			return 0;
		fds.count = born.pid > 0;
		born.in_cgroup = born.pid > 0 && *in_cgroup;
		message_send(theirs, &born, sizeof(born), &fds);
		_exit(EXIT_SUCCESS);
	}
	while (waitpid(joiner, NULL, 0) < 0 && errno == EINTR)
		continue;
	message_receive(ours, &born, sizeof(born), &fds, MSG_DONTWAIT);
	*pidfd = fds.items[0];
	*in_cgroup = born.in_cgroup;
	return born.pid;
}

/* Like fork(). `in_cgroup` says whether the child was born in `cgroup`, or must be moved. */
pid_t
namespaces_clone(const struct setup *setup, int cgroup, int *pidfd, bool *in_cgroup)
{
	const struct plan *plan = setup->plan;
	uint64_t asked = plan->custom ? CLONE_NEWNS | plan->custom->namespaces : NAMESPACES;
	uint64_t namespaces = asked & ~(setup->within ? CLONE_NEWUSER : 0);
	uint64_t flags = setup_is_isolated(setup) ? namespaces : 0;
	bool exempt = (plan->engine == PLAN_ENGINE_PODMAN || plan->engine == PLAN_ENGINE_GVISOR) &&
		      restriction_has_exemption();
	pid_t pid = (exempt ? clone_exempt : clone_into)(flags, cgroup, pidfd, in_cgroup);

	if (pid >= 0)
		return pid;
	if (exempt)
		return namespaces_refused(pid, "create the namespaces with osabox-userns");
	return namespaces_refused(pid, flags ? "create the namespaces" : "fork");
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

	if (setup->within || ids_are_mapped)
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
