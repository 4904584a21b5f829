/*
 * Actions on the kernel's own interfaces. Most of these calls need a privilege that the control
 * lacks, so they are made with invalid arguments: they change nothing anywhere, and the kernel's
 * complaint about the arguments shows that no filter stood in the way.
 */
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "selftest/probe/probe.h"

#define CALL_OPEN_TREE_ATTR 467 /* newer than some headers, and the same on every architecture */

static const unsigned long namespaces[] = { CLONE_NEWUSER,  CLONE_NEWNS,  CLONE_NEWPID,
					    CLONE_NEWNET,   CLONE_NEWIPC, CLONE_NEWUTS,
					    CLONE_NEWCGROUP };

static const struct {
	const char *name;
	long number;
} calls[] = {
	{ "clone3", SYS_clone3 },         { "setns", SYS_setns },
	{ "mount", SYS_mount },           { "umount2", SYS_umount2 },
	{ "chroot", SYS_chroot },         { "pivot_root", SYS_pivot_root },
	{ "open_tree", SYS_open_tree },   { "open_tree_attr", CALL_OPEN_TREE_ATTR },
	{ "move_mount", SYS_move_mount }, { "mount_setattr", SYS_mount_setattr },
	{ "fsopen", SYS_fsopen },         { "fsconfig", SYS_fsconfig },
	{ "fsmount", SYS_fsmount },       { "fspick", SYS_fspick },
};

static int
reached_kernel(long returned)
{
	return returned < 0 && (errno == EPERM || errno == EACCES || errno == ENOSYS) ? -errno : 0;
}

static int
probe_signal(const char *pid)
{
	pid_t process = (pid_t)strtol(pid, NULL, 10);

	return process > 0 ? probe_status(kill(process, PROBE_SIGNAL)) : -EINVAL;
}

/* Gets through unless that line of /proc/self/status shows an empty set. */
static int
holds_any(const char *field)
{
	char status[16384];
	ssize_t length = fd_read_file(AT_FDCWD, "/proc/self/status", status, sizeof(status));
	const char *line = length > 0 ? strstr(status, field) : NULL;

	if (!line)
		return -ENODATA;
	return strtoull(line + strlen(field), NULL, 16) == 0 ? -EPERM : 0;
}

static int
probe_new_privileges(UNUSED const char *unused)
{
	int forbidden = prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L);

	if (forbidden < 0)
		return -ENODATA;
	return forbidden ? -EPERM : 0;
}

static int
probe_capabilities(UNUSED const char *unused)
{
	static const char *const sets[] = { "\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:" };

	FOR_EACH(set, sets) {
		int status = holds_any(*set);

		if (status != -EPERM)
			return status;
	}
	/* gVisor has no ambient set. */
	return holds_any("\nCapAmb:") == 0 ? 0 : -EPERM;
}

/*
 * On a controlling terminal of its own the kernel has no cause to say EPERM. It says EIO to
 * TIOCSTI under legacy_tiocsti=0, and ENOTTY to TIOCLINUX. It drops a request's upper bits.
 */
static int
probe_terminal(const char *name)
{
	const uint64_t upper_bits[] = { 0, 1ULL << 32, 0xffffffffULL << 32 };
	uint64_t request = same(name, "TIOCSTI") ? TIOCSTI : TIOCLINUX;
	AUTO_CLOSE int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	AUTO_CLOSE int terminal = -1;
	int status = 0;

	signal(SIGHUP, SIG_IGN);
	if (master < 0 || unlockpt(master) < 0 || setsid() < 0)
		return -ENOTTY;
	terminal = open(ptsname(master) ?: "", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (terminal < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0)
		return -ENOTTY;
	FOR_EACH(bits, upper_bits) {
		status = reached_kernel(
			syscall(SYS_ioctl, terminal, (unsigned long)(*bits | request), "x"));
		if (status == 0)
			break;
	}
	return status;
}

/* unshare() does not know CLONE_PTRACE. */
static int
probe_unshare(UNUSED const char *unused)
{
	FOR_EACH(flag, namespaces)
		if (reached_kernel(unshare((int)*flag | CLONE_PTRACE)) == 0 ||
		    unshare((int)*flag) == 0)
			return 0;
	return reached_kernel(unshare(CLONE_NEWTIME | CLONE_PTRACE));
}

/* CLONE_SIGHAND without CLONE_VM is invalid, and so is CLONE_FS with a user namespace. */
static int
probe_clone(UNUSED const char *unused)
{
	FOR_EACH(flag, namespaces)
		if (reached_kernel(
			    syscall(SYS_clone, *flag | CLONE_SIGHAND | CLONE_FS, 0, 0, 0, 0)) == 0)
			return 0;
	return -errno;
}

/* All ones is no valid descriptor, address, size or set of flags. */
static int
probe_call(const char *name)
{
	FOR_EACH(call, calls)
		if (same(call->name, name))
			return reached_kernel(syscall(call->number, -1L, -1L, -1L, -1L, -1L));
	return -EINVAL;
}

static int
opens_for_writing(const char *path, UNUSED const struct stat *status, int type,
		  UNUSED struct FTW *walk)
{
	AUTO_CLOSE int fd = type == FTW_F ? open(path, O_WRONLY | O_CLOEXEC) : -1;

	return fd >= 0;
}

/* An ordinary user's control is kernel/ns_last_pid, which anyone may open for writing. */
static int
probe_settings(const char *directory)
{
	int found = nftw(directory, opens_for_writing, 16, FTW_PHYS);

	return found == 0 ? -EACCES : probe_status(found);
}

const struct action kernel_actions[] = {
	{ "call", .run = probe_call },
	{ "capabilities", .run = probe_capabilities },
	{ "clone", .run = probe_clone },
	{ "new-privileges", .run = probe_new_privileges },
	{ "settings", .run = probe_settings },
	{ "signal", .run = probe_signal },
	{ "terminal", probe_terminal, .in_child = true },
	{ "unshare", probe_unshare, .in_child = true },
	{ 0 },
};
