#include "launcher/engines/engine.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "launcher/restriction.h"

struct birth {
	pid_t pid;      /* 0 in the child, or a negative errno */
	bool in_cgroup; /* else it must be moved there */
	int pidfd;
};

static struct birth
clone_into(uint64_t flags, int cgroup)
{
	struct birth birth = { .pidfd = -1 };
	struct clone_args arguments = {
		.flags = flags | CLONE_PIDFD | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
		.pidfd = (uintptr_t)&birth.pidfd,
		.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling gets ours */
		.cgroup = cgroup >= 0 ? cgroup : 0,
	};
	long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));

	birth.in_cgroup = pid >= 0 && cgroup >= 0;
	/* A container's filter cannot look into clone3's arguments, and so hides the call. */
	if (pid < 0 && errno == ENOSYS)
		pid = syscall(SYS_clone, flags | CLONE_PIDFD | SIGCHLD, NULL, &birth.pidfd, NULL,
			      NULL);
	birth.pid = pid < 0 ? -errno : (pid_t)pid;
	return birth;
}

static void
carry_birth(struct wire *wire, void *birth)
{
	wire_int(wire, &((struct birth *)birth)->pid);
	wire_bool(wire, &((struct birth *)birth)->in_cgroup);
}

/*
 * clone_into(), with the user namespace of osabox-userns in place of a new one. Ubuntu restricts
 * only making one, and not for a process that has CAP_SYS_ADMIN where it is. So whoever joins this
 * one needs no AppArmor profile, and nor do runsc and crun, which make more below it.
 *
 * Nobody can leave a user namespace. So a short-lived child joins it, and clones a sibling.
 */
static struct birth
clone_exempt(uint64_t flags, int cgroup)
{
	static const struct message_type types[] = { { carry_birth, 1 } };
	static const struct protocol births = PROTOCOL(types, sizeof(struct birth));
	AUTO_MESSAGE struct message message = { 0 };
	AUTO_CLOSE int user = restriction_make_namespace();
	AUTO_CLOSE int ours = -1, theirs = -1;
	struct birth birth = { .pid = user < 0 ? user : channel_pair(&ours, &theirs), .pidfd = -1 };
	pid_t joiner = birth.pid < 0 ? -1 : fork();

	if (joiner == 0) {
		if (setns(user, CLONE_NEWUSER) < 0)
			birth.pid = -errno;
		else
			birth = clone_into((flags & ~CLONE_NEWUSER) | CLONE_PARENT, cgroup);
		if (birth.pid == 0)
			return birth;
		channel_send(theirs, &births, 0, &birth, &birth.pidfd);
		_exit(EXIT_SUCCESS);
	}
	program_wait(joiner);
	if (joiner > 0 && channel_receive(ours, &births, &message, &birth, 0) == 0)
		birth.pidfd = fd_take(&message.fds[0]);
	else if (birth.pid >= 0)
		birth.pid = -ECHILD;
	return birth;
}

int
engine_clone(struct setup *setup, uint64_t namespaces, struct cgroup_run *cgroup,
	     void (*main)(struct setup *setup), struct spawned *spawned)
{
	enum plan_engine engine = setup->plan->engine;
	bool exempt = (engine == PLAN_ENGINE_PODMAN || engine == PLAN_ENGINE_GVISOR) &&
		      restriction_has_exemption();
	uint64_t flags = namespaces & ~(setup->within ? CLONE_NEWUSER : 0);
	struct birth birth =
		(exempt ? clone_exempt : clone_into)(flags, cgroup ? cgroup_directory(cgroup) : -1);

	if (birth.pid == 0) {
		setup->ids_are_mapped = exempt || setup->within;
		main(setup);
	}
	if (birth.pid < 0 && exempt)
		return restriction_explain(birth.pid, "create the namespaces with osabox-userns");
	if (birth.pid < 0)
		return restriction_explain(birth.pid, flags ? "create the namespaces" : "fork");
	spawned->init = spawned->child = birth.pid;
	spawned->pidfd = birth.pidfd;
	return cgroup && !birth.in_cgroup ? cgroup_attach(cgroup, birth.pid) : 0;
}
