/*
 * podman mounts by name, so it follows a symlink that was swapped in, and it cannot pin a path.
 * So it starts init in an empty root, and the plan's is built by the native engine's code and put
 * in its place before the command starts. The caller owns the container's user namespace, and so
 * may do this from outside while nothing inside ever has a capability.
 */
#include <linux/netlink.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "launcher/engines/podman/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"
#include "launcher/mounts/root.h"
#include "launcher/restriction.h"

#define LEAST_TIMEOUT_MS 30000

/* The pivot takes init along, and podman's mounts, such as /sys, go with the old root. */
static int
move_root(int init)
{
	AUTO_CLOSE int root = fd_open(AT_FDCWD, "/", O_PATH, 0, 0);
	AUTO_CLOSE int copy = root < 0 ? root : mount_copy(root, 0);
	int status = copy;

	if (status >= 0)
		status = setns(init, CLONE_NEWNS) < 0 ? -errno
						      : mount_attach(copy, AT_FDCWD, "/proc");
	if (status < 0)
		return error_set(status, "cannot replace the container's root: %m.");
	TRY(mount_pivot(copy));
	return mount_detach_old_root();
}

/* The root is built in a copy of the host's mounts, where the sources are. */
static int
install(struct setup *setup, int init)
{
	struct mount_tree tree = TREE_EMPTY;

	umask(0);
	if (unshare(CLONE_NEWNS) < 0)
		return restriction_explain(-errno, "create a mount namespace");
	TRY(root_plant(&tree));
	TRY(root_add_steps(&tree, setup->plan, setup->roots));
	setup->fds[SANDBOX_FD_PROXY_SOCKET] = tree.socket;
	TRY(root_enter(&tree));
	TRY(mount_detach_old_root());
	TRY(move_root(init));
	setup->fds[SANDBOX_FD_DIAG] =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	TRY(listeners_open_all(setup));
	return init_report_ready(setup);
}

/* Only a process of the container's pid namespace can mount its /proc, and only a child joins it.
 */
static _Noreturn void
join(struct setup *setup, int init)
{
	pid_t child = setns(init, CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET) < 0 ? -1 : fork();
	int status = child < 0 ? error_set(-errno, "cannot enter the container: %m.") : 0;

	if (child == 0)
		status = install(setup, init);
	if (status < 0)
		report_refusal(setup->channel, status);
	program_wait(child);
	_exit(0);
}

/* A bind's source may lie on a mount that hangs. */
static int
await_root(int channel, struct setup *setup)
{
	uint64_t timeout_ms = MAX(setup->plan->limits[LIMIT_TIMEOUT], LEAST_TIMEOUT_MS);
	AUTO_MESSAGE struct message message = { 0 };
	struct report_fields report = { 0 };
	int status = channel_receive(channel, &launcher_reports, &message, &report,
				     clock_deadline(timeout_ms));

	if (status == -EAGAIN)
		return error_set(-ETIMEDOUT, "the container's root was not built in time. See "
					     "whether a path that it is given hangs.");
	if (status < 0)
		return error_set(-EIO, "the container ended while its root was being built.");
	if (message.type != REPORT_READY)
		return error_set(report.code, "%s", report.ending.text);
	for (int slot = 0; slot < SANDBOX_FD_COUNT; slot++)
		setup->fds[slot] = fd_take(&message.fds[slot]);
	return 0;
}

int
podman_install_root(struct setup *setup, int init)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	int status = channel_pair(&ours, &theirs);
	pid_t child = status < 0 ? -1 : fork();

	if (child < 0)
		return error_set(-errno, "cannot start a process to enter the container: %m.");
	if (child == 0) {
		setup->channel = theirs;
		join(setup, init);
	}
	fd_close(&theirs);
	status = await_root(ours, setup);
	if (status == -ETIMEDOUT)
		kill(child, SIGKILL);
	program_wait(child);
	return status;
}
