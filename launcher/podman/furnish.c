/*
 * podman mounts by name, so it follows a symlink that was swapped in, and it cannot pin a path.
 * So it starts init in an empty root, and the plan's is built by the native engine's code and put
 * in its place before the command starts. The caller owns the container's user namespace, and so
 * may do this from outside while nothing inside ever has a capability.
 */
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "launcher/native/mounts.h"
#include "launcher/native/stages.h"
#include "launcher/podman/parts.h"

#define LEAST_PATIENCE_MS 30000

/*
 * The pivot takes init along, and podman's mounts (/sys, /run and the rest) go with the old root.
 */
static int
move_root(int init)
{
	AUTO_CLOSE int root = fd_open(AT_FDCWD, "/", O_PATH, 0, 0);
	AUTO_CLOSE int tree = -1;

	TRY(root);
	tree = mounts_copy(root, 0);
	TRY(tree);
	if (setns(init, CLONE_NEWNS) < 0 ||
	    move_mount(tree, "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
	    fchdir(tree) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0)
		return -errno;
	return 0;
}

/* The root is built in a copy of the host's mounts, where the sources are. */
static int
furnish(struct setup *setup, int init)
{
	int status;

	umask(0);
	if (unshare(CLONE_NEWNS) < 0)
		return namespaces_refused(-errno, "create a mount namespace");
	TRY(root_build(setup));
	status = move_root(init);
	if (status < 0)
		return error_set(status, "cannot replace the container's root: %m.");
	return proxy_listen(setup);
}

static _Noreturn void
report(int channel, int status, const int *slots)
{
	struct notice notice = { .kind = NOTICE_REFUSED, .value = status };
	struct message_fds fds = { 0 };

	if (status < 0) {
		text_copy(notice.text, sizeof(notice.text), error_text());
	} else {
		notice.kind = NOTICE_STARTED;
		notice.value = (int)message_fds_pack(&fds, slots, RUN_FD_COUNT);
	}
	message_send(channel, &notice, sizeof(notice), &fds);
	_exit(0);
}

/*
 * Only a process of the container's pid namespace can mount its /proc, and only a child joins it.
 */
static _Noreturn void
join(const struct plan *plan, int init, int channel)
{
	struct setup setup = setup_initial(plan);
	pid_t child = setns(init, CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) < 0 ? -1 : fork();

	if (child < 0)
		report(channel, error_set(-errno, "cannot enter the container: %m."), NULL);
	if (child == 0)
		report(channel, furnish(&setup, init), setup.fds);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	_exit(0);
}

static int
read_report(int channel, struct podman_listeners *listeners)
{
	struct notice notice;

	if (message_receive(channel, &notice, sizeof(notice), &listeners->fds, MSG_DONTWAIT) !=
	    sizeof(notice))
		return error_set(-EIO, "the container ended while its root was being built.");
	if (notice.kind == NOTICE_REFUSED)
		return error_set(notice.value, "%s", notice.text);
	listeners->present = (uint32_t)notice.value;
	return 0;
}

int
podman_furnish(const struct plan *plan, int init, struct podman_listeners *listeners)
{
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	int ends[2];
	pid_t child;
	bool late;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno, "cannot make a channel to the container: %m.");
	ours = ends[0];
	theirs = ends[1];
	child = fork();
	if (child < 0)
		return error_set(-errno, "cannot start a process to enter the container: %m.");
	if (child == 0)
		join(plan, init, theirs);
	fd_close(&theirs);
	/* A bind's source may lie on a mount that hangs. */
	late = poll(&(struct pollfd){ .fd = ours, .events = POLLIN }, 1,
		    (int)MIN(MAX(plan->limits[LIMIT_TIMEOUT], LEAST_PATIENCE_MS), INT_MAX)) == 0;
	if (late)
		kill(child, SIGKILL);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	if (late)
		return error_set(-ETIMEDOUT, "the container's root was not built in time. See "
					     "whether a path that it is given hangs.");
	return read_report(ours, listeners);
}
