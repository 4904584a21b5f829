/* The proxy parses hostile bytes. This is all that it can still do if they take it over. */
#include "netproxy/server/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "base/path.h"
#include "base/places.h"
#include "netproxy/server/server.h"

#define ACCESS_STATE                                                                               \
	(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |                            \
	 LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE)

/* clang-format off */
static const char *const readable[] = {
	/* Name lookup: its settings, the places where they are replaced, and libc's modules. */
	"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf",
	"/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager/resolv.conf",
	"/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64",
	/* The system's roots, should they be replaced. */
	"/etc/ssl/certs",
};

/* A name that this architecture lacks is passed over. */
static const char *const calls[] = {
	/* Memory, threads, signals and time. */
	"brk", "mmap", "mmap2", "munmap", "mremap", "mprotect", "madvise", "futex", "futex_time64",
	"rseq", "set_robust_list", "sched_yield", "sched_getaffinity", "getpid", "gettid", "getuid",
	"geteuid", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
	"restart_syscall", "exit", "exit_group", "clock_gettime", "clock_gettime64", "gettimeofday",
	"time", "nanosleep", "clock_nanosleep", "getrandom", "uname", "sysinfo",
	/* Descriptors. */
	"read", "readv", "pread64", "write", "writev", "pwrite64", "lseek", "_llseek", "close",
	"pipe2", "splice", "poll", "ppoll", "epoll_ctl", "epoll_wait", "epoll_pwait",
	/* Files, as far as Landlock lets it. */
	"openat", "openat2", "fstat", "fstat64", "newfstatat", "fstatat64", "statx", "flock",
	"fallocate", "fdatasync", "access", "faccessat", "renameat", "renameat2",
	/* Sockets. */
	"accept4", "connect", "bind", "listen", "shutdown", "getsockname", "getpeername",
	"getsockopt", "setsockopt", "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg",
};
/* clang-format on */

/* Calls that are allowed only with one value of an argument. */
static const struct {
	const char *name;
	unsigned argument;
	uint32_t mask, value;
} narrow_calls[] = {
	{ "clone", 0, CLONE_THREAD, CLONE_THREAD },
	/* No unix sockets: the user's session bus would start any program. */
	{ "socket", 0, UINT32_MAX, AF_INET },
	{ "socket", 0, UINT32_MAX, AF_INET6 },
	{ "ioctl", 1, UINT32_MAX, FIONBIO },
	{ "ioctl", 1, UINT32_MAX, FIONREAD },
	{ "ioctl", 1, UINT32_MAX, SIOCOUTQ },
	{ "fcntl", 1, UINT32_MAX, F_GETFL },
	{ "fcntl", 1, UINT32_MAX, F_SETFL },
	{ "fcntl", 1, UINT32_MAX, F_SETFD },
	{ "fcntl", 1, UINT32_MAX, F_SETPIPE_SZ },
	{ "prlimit64", 0, UINT32_MAX, 0 },
};

int
confine_memory(void)
{
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0)
		return error_set(-errno, "the proxy cannot keep its memory private: %m.");
	return 0;
}

/* If something that is needed is missing, whoever needs it says so. */
static int
allow_reading(int ruleset, const char *path)
{
	AUTO_CLOSE int fd = path ? open(path, O_PATH | O_CLOEXEC) : -1;

	return fd < 0 ? 0 : landlock_allow(ruleset, fd, LANDLOCK_ACCESS_FS_READ_FILE);
}

static int
restrict_files(const struct sandbox_plan *plan, int writable)
{
	int abi = landlock_abi();
	AUTO_CLOSE int ruleset = -1;

	if (abi == 0)
		return 0; /* as for the sandbox, it is a wall where the kernel has it */
	ruleset = landlock_open(abi, landlock_file_rights(abi));
	TRY(ruleset);
	FOR_EACH(path, readable)
		TRY(allow_reading(ruleset, *path));
	TRY(allow_reading(ruleset, place_system_roots()));
	FOR_EACH_IN(grant, plan->egress)
		TRY(allow_reading(ruleset, grant->ca_file));
	TRY(landlock_allow(ruleset, writable, ACCESS_STATE));
	return landlock_enforce(ruleset);
}

static int
add_calls(scmp_filter_ctx filter)
{
	FOR_EACH(name, calls) {
		int number = seccomp_syscall_resolve_name(*name);

		if (number != __NR_SCMP_ERROR)
			TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0));
	}
	FOR_EACH(call, narrow_calls)
		TRY(seccomp_rule_add(
			filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(call->name), 1,
			SCMP_CMP(call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value)));
	/* libc asks for the host's addresses, to sort those that it has looked up. */
	TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
			     SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_NETLINK),
			     SCMP_A2(SCMP_CMP_MASKED_EQ, UINT32_MAX, NETLINK_ROUTE)));
	/* For abort(). */
	return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
				SCMP_A0(SCMP_CMP_EQ, getpid()));
}

/* ENOSYS makes libraries fall back, from clone3 for instance. */
static int
restrict_calls(void)
{
	scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
	int status = add_calls(filter);

	if (status == 0)
		status = seccomp_load(filter);
	seccomp_release(filter);
	return status;
}

static int
refuse_io_uring(void)
{
	scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
	int status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0);

	if (status == 0)
		status = seccomp_load(filter);
	seccomp_release(filter);
	return status;
}

/* Landlock cannot keep back a part of a directory. */
static int
check_key_is_apart(const struct sandbox_plan *plan)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_FREE char *state = realpath(place_path(&arena, PLACE_STATE) ?: "", NULL);
	AUTO_FREE char *config = realpath(place_path(&arena, PLACE_CONFIG) ?: "", NULL);

	if (plan->secrets.count > 0 && state && config && path_is_within(config, state))
		return error_set(-EPERM,
				 "the vault's key lies in %s, which the proxy can read. Set "
				 "XDG_STATE_HOME and XDG_CONFIG_HOME to different directories.",
				 state);
	return 0;
}

static int
stage(const char *name, int status)
{
	return status < 0 ? error_set(status, "the proxy cannot confine itself (%s): %m.", name)
			  : 0;
}

/*
 * From 1.45, libuv gives each new loop an io_uring if it can, and aborts if it later cannot use it.
 * The allowlist must not let it, since seccomp does not see what is done through a ring.
 */
int
confine_event_loop(void)
{
	TRY(stage("no_new_privs", capability_gain_none()));
	return stage("seccomp", refuse_io_uring());
}

static bool could_read_name_servers;

static bool
can_read_name_servers(void)
{
	AUTO_CLOSE int fd = open("/etc/resolv.conf", O_RDONLY | O_CLOEXEC);

	return fd >= 0 || errno != EACCES;
}

int
confine_process(const struct sandbox_plan *plan, int writable)
{
	if (!server.system)
		TRY(check_key_is_apart(plan));
	/* Root's proxy keeps this one, since its state and ca_files may be another user's. */
	TRY(stage("capabilities", capability_keep(CAPABILITY_BIT(CAP_DAC_OVERRIDE), false)));
	TRY(stage("Landlock", restrict_files(plan, writable)));
	could_read_name_servers = can_read_name_servers();
	return stage("seccomp", restrict_calls());
}

bool
confine_has_lost_name_servers(void)
{
	return could_read_name_servers && !can_read_name_servers();
}
