/*
 * From root to the peer, in stages. Root makes the user namespace and so owns it: the peer has
 * no capability over it, and can neither join it nor trace what is in it.
 */
#include <linux/capability.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper/internal.h"

enum {
	CONNECTION_FD = 3,
	SLOT_FD,
	FIRST_SPARE_FD
};

static int
check(long result, const char *action)
{
	return result < 0 ? error_set(-errno, "the helper cannot %s: %m.", action) : 0;
}

/* No namespace maps its id 0, which execve() would hand every capability. */
static unsigned
id_inside(const struct call *call, unsigned id)
{
	return call->listener->door->capabilities && id == 0 ? HELPER_NOBODY : id;
}

static int
write_maps(const struct call *call, pid_t child)
{
	AUTO_CLOSE int process = -1;
	uid_t uid = call->peer.uid;
	gid_t gid = call->peer.gid;
	char path[32];

	/* The pid is that of our own child, which nobody else can reap. */
	snprintf(path, sizeof(path), "/proc/%d", child);
	process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	TRY(check(fd_write_file(process, "setgroups", "deny"), "fix your groups"));
	TRY(check(fd_write_file(process, "gid_map", "%u %u 1", id_inside(call, gid), gid),
		  "map your gid"));
	return check(fd_write_file(process, "uid_map", "%u %u 1", id_inside(call, uid), uid),
		     "map your uid");
}

static int
take_ids(const struct call *call)
{
	uid_t uid = id_inside(call, call->peer.uid);
	gid_t gid = id_inside(call, call->peer.gid);

	TRY(check(setresgid(gid, gid, gid), "take your gid"));
	return check(setresuid(uid, uid, uid), "take your uid");
}

/*
 * These are the new namespace's own, and raising them takes SYS_RESOURCE, which goes next.
 * What is used in it also counts against its owner, so a run gets only a small share of root's.
 */
static int
limit_namespace(void)
{
	static const char *const limits[][2] = {
		{ "/proc/sys/user/max_user_namespaces", "0" },
		{ "/proc/sys/user/max_inotify_instances", "8" },
		{ "/proc/sys/user/max_inotify_watches", "8192" },
	};

	FOR_EACH(limit, limits)
		TRY(check(fd_write_file(AT_FDCWD, (*limit)[0], "%s", (*limit)[1]),
			  "set a limit in /proc/sys/user"));
	return 0;
}

static int
narrow_bounding_set(uint64_t kept)
{
	for (unsigned long each = 0; prctl(PR_CAPBSET_READ, each) >= 0; each++)
		if (!(kept >> each & 1))
			TRY(check(prctl(PR_CAPBSET_DROP, each), "drop a capability"));
	return 0;
}

/* Only ambient capabilities outlast execve(), and those must be inheritable. */
static int
keep_capabilities(uint64_t kept)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[] = {
		{ kept, kept, kept },
		{ kept >> 32, kept >> 32, kept >> 32 },
	};

	TRY(check(syscall(SYS_capset, &header, sets), "drop its capabilities"));
	for (unsigned long each = 0; each < 64; each++)
		if (kept >> each & 1)
			TRY(check(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each, 0L, 0L),
				  "pass a capability on"));
	return check(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), "set no_new_privs");
}

/* Goes by way of spare numbers, since either descriptor may sit in the other's place. */
static int
arrange_descriptors(struct call *call, int slot)
{
	int connection = fcntl(call->connection, F_DUPFD, FIRST_SPARE_FD);
	int lock = fcntl(slot, F_DUPFD, FIRST_SPARE_FD);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	TRY(check(MIN(null, MIN(connection, lock)), "copy a descriptor"));
	call->connection = connection;
	for (int fd = 0; fd < CONNECTION_FD; fd++)
		TRY(check(dup2(null, fd), "copy a descriptor"));
	TRY(check(dup2(connection, CONNECTION_FD), "copy a descriptor"));
	TRY(check(dup2(lock, SLOT_FD), "copy a descriptor"));
	call->connection = CONNECTION_FD;
	return check(close_range(FIRST_SPARE_FD, ~0U, 0), "close its descriptors");
}

/* Returns only on failure. */
static int
become_program(struct call *call, int slot)
{
	const struct listener *listener = call->listener;
	const char *const environment[] = { "PATH=/usr/local/bin:/usr/bin:/bin",
					    listener->variables[0], listener->variables[1], NULL };
	const char *const argv[] = { listener->door->program, listener->door->arguments[0],
				     listener->door->arguments[1], NULL };
	uint64_t capabilities = listener->door->capabilities;
	sigset_t none;

	TRY(check(setsid(), "start a session"));
	TRY(check(chdir("/"), "leave its directory"));
	if (capabilities)
		TRY(limit_namespace());
	TRY(narrow_bounding_set(capabilities));
	TRY(take_ids(call));
	TRY(keep_capabilities(capabilities));
	TRY(arrange_descriptors(call, slot));
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execve(listener->program, (char **)argv, (char **)environment);
	return error_set(-errno, "the helper cannot start %s: %m. Install it where you may run it.",
			 listener->program);
}

/* Like fork(). A container's filter may hide clone3(), which only a cgroup needs. */
static pid_t
clone_into(uint64_t flags, int cgroup)
{
	struct clone_args arguments = {
		.flags = flags | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup,
	};

	if (cgroup < 0)
		return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
	return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

int
start_program(const struct call *call, int slot, int cgroup)
{
	bool in_namespace = call->listener->door->capabilities != 0;
	int mapped[2];
	pid_t child;

	TRY(check(pipe2(mapped, O_CLOEXEC), "make a pipe"));
	child = clone_into(in_namespace ? CLONE_NEWUSER : 0, cgroup);
	if (child < 0 && errno == EAGAIN)
		return error_set(-EAGAIN,
				 "you have reached the helper's ceiling of tasks. Wait for "
				 "a run to end, or have it raised under [helper].");
	if (child < 0)
		return error_set(-errno, "the helper cannot start a process in a new user "
					 "namespace: %m. Run `osaboxctl doctor` as root.");
	if (child == 0) {
		struct call own = *call;
		char byte;

		close(mapped[1]);
		if (read(mapped[0], &byte, 1) != 1)
			_exit(EXIT_FAILURE); /* the worker says why */
		become_program(&own, slot);
		worker_refuse(&own);
	}
	if (in_namespace)
		TRY(write_maps(call, child));
	return check(write(mapped[1], "", 1), "release its child");
}
