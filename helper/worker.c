/* One connection: admit it, count it, put it under its user's ceilings, and start its program. */
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/clock.h"
#include "helper/internal.h"

#define DEFAULT_CONNECTIONS 256
#define DEFAULT_TASKS 8192
#define DEFAULT_MEMORY_PERCENT 75

#define CONNECTION_FD 3
#define WORKER_TIMEOUT_S 20
#define SLOT_TIMEOUT_MS 250 /* a run's result reaches its caller before its builder has gone */
#define SLOT_RETRY_US 10000

static int served = -1; /* the connection, for on_alarm() */

static void
on_alarm(UNUSED int number)
{
	static const char line[] = HELPER_REFUSAL_START
		"the helper took too long to look you up. Check the user database with `id`, and "
		"try again." HELPER_REFUSAL_END;

	send(served, line, sizeof(line) - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

/* The lock is on a file of its own, opened for reading: its holder can give it up and no more. */
static int
try_slot(int slots, uid_t uid, unsigned number)
{
	AUTO_CLOSE int fd = -1;
	char name[32];

	snprintf(name, sizeof(name), "%u-%u", uid, number);
	fd = fd_open(slots, name, O_RDONLY | O_CREAT, 0400, RESOLVE_NO_SYMLINKS);
	TRY(fd);
	return flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_take(&fd);
}

/* The kernel keeps the count, so it stays right however a program or the helper ends. */
static int
take_slot(int slots, uid_t uid, uint64_t wanted, unsigned *number)
{
	unsigned count = wanted ? MIN(wanted, HELPER_CONNECTIONS_MAX) : DEFAULT_CONNECTIONS;
	uint64_t deadline = clock_now_ms() + SLOT_TIMEOUT_MS;

	do {
		for (*number = 0; *number < count; ++*number) {
			int fd = try_slot(slots, uid, *number);

			if (fd >= 0)
				return fd;
			if (fd != -EWOULDBLOCK)
				return error_set(fd, "the helper cannot count connections: %m. "
						     "Restart osaboxd.");
		}
		usleep(SLOT_RETRY_US);
	} while (clock_now_ms() < deadline);
	return error_set(
		-EUSERS,
		"you have reached the helper's ceiling of connections = %u. Each run and each "
		"session holds one. Wait for a run to end, stop a session (see `osabox session "
		"list`), or have it raised under [helper] in the helper's policy.",
		count);
}

static struct cgroup_limits
with_defaults(struct cgroup_limits set)
{
	uint64_t memory = (uint64_t)get_phys_pages() * getpagesize() / 100 * DEFAULT_MEMORY_PERCENT;

	return (struct cgroup_limits){
		.memory = set.memory ? set.memory : memory,
		.cpus = set.cpus ? set.cpus : CGROUP_NO_LIMIT,
		.tasks = set.tasks ? set.tasks : DEFAULT_TASKS,
	};
}

static bool
is_demanded(uint64_t ceiling)
{
	return ceiling != 0 && ceiling != CGROUP_NO_LIMIT;
}

/* Leaves *leaf alone on a host without cgroups, if the policy asks for nothing that needs them. */
static int
open_cgroup(uid_t uid, unsigned number, struct cgroup_limits set, int *leaf)
{
	struct cgroup_limits ceilings = with_defaults(set);
	int fd = cgroup_open_connection(uid, number, &ceilings);

	if (fd >= 0)
		*leaf = fd;
	else if (fd != -ENOTSUP)
		return error_set(fd, "the helper cannot prepare your cgroup. %s", error_text());
	else if (is_demanded(set.memory) || is_demanded(set.cpus) || is_demanded(set.tasks))
		return error_set(
			fd,
			"the helper cannot enforce the ceilings of its policy. %s Or remove "
			"memory, cpus and tasks from [helper].",
			error_text());
	return 0;
}

static int
check(long result, const char *action)
{
	return result < 0 ? error_set(-errno, "the helper cannot %s: %m.", action) : 0;
}

/* No namespace maps its id 0, which execve() would hand every capability. */
static unsigned
id_inside(const struct call *call, unsigned id)
{
	return call->listener->service->capabilities && id == 0 ? HELPER_NOBODY : id;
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

/*
 * What a user namespace uses also counts against its owner, root, so each gets a small share.
 * These limits are the new namespace's own. Raising them takes SYS_RESOURCE, which is dropped next.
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

/* Returns only on failure. */
static int
become_program(struct call *call, int slot)
{
	const struct listener *listener = call->listener;
	const char *const environment[] = { "PATH=/usr/local/bin:/usr/bin:/bin",
					    listener->variables[0], listener->variables[1], NULL };
	const char *const argv[] = { listener->service->program, listener->service->arguments[0],
				     listener->service->arguments[1], NULL };
	uint64_t capabilities = listener->service->capabilities;
	uid_t uid = id_inside(call, call->peer.uid);
	gid_t gid = id_inside(call, call->peer.gid);
	int fds[] = { -1, -1, -1, [CONNECTION_FD] = call->connection, slot };
	sigset_t none;

	TRY(check(setsid(), "start a session"));
	TRY(check(chdir("/"), "leave its directory"));
	if (capabilities)
		TRY(limit_namespace());
	TRY(check(capability_bound(capabilities), "narrow its bounding set"));
	TRY(check(setresgid(gid, gid, gid), "take your gid"));
	TRY(check(setresuid(uid, uid, uid), "take your uid"));
	TRY(check(capability_keep(capabilities, true), "drop its capabilities"));
	TRY(check(capability_gain_none(), "set no_new_privs"));
	TRY(check(fd_arrange(fds, NULL, COUNT_OF(fds)), "copy a descriptor"));
	call->connection = CONNECTION_FD;
	TRY(check(close_range(COUNT_OF(fds), ~0U, 0), "close its descriptors"));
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

/* Root makes the user namespace and so owns it: the peer can neither join it nor trace into it. */
int
start_program(const struct call *call, int slot, int cgroup)
{
	bool in_namespace = call->listener->service->capabilities != 0;
	int mapped[2];
	pid_t child;

	TRY(check(pipe2(mapped, O_CLOEXEC), "make a pipe"));
	child = clone_into(in_namespace ? CLONE_NEWUSER : 0, cgroup);
	if (child < 0 && errno == EAGAIN)
		return error_set(-EAGAIN,
				 "you have reached the helper's ceiling of tasks. Wait for "
				 "a run to end, stop a session, or have it raised under [helper].");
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

static int
serve(const struct call *call, const char *group, const struct settings *settings, int slots)
{
	AUTO_CLOSE int slot = -1;
	AUTO_CLOSE int cgroup = -1;
	unsigned number = 0;

	/* Other users' connections and the listeners must not live as long as this process may. */
	if (fd_close_others((int[]){ call->connection, slots }, 2) < 0)
		return error_set(-errno, "the helper cannot close its descriptors: %m.");
	TRY(peer_check_member(call, group));
	if (*settings->fault)
		return error_set(-EINVAL, "the helper's policy is broken: %s", settings->fault);
	TRY(peer_check_view(call, settings->values.foreign_mounts));
	slot = take_slot(slots, call->peer.uid, settings->values.connections, &number);
	TRY(slot);
	TRY(open_cgroup(call->peer.uid, number, settings->values.ceilings, &cgroup));
	TRY(peer_take_groups(call));
	return start_program(call, slot, cgroup);
}

void
worker_refuse(const struct call *call)
{
	sockets_refuse(call->connection, error_text());
	say("refused uid %u, pid %d: %s", call->peer.uid, call->peer.pid, error_text());
	_exit(EXIT_FAILURE);
}

void
worker_run(const struct call *call, const char *group, const struct settings *settings, int slots)
{
	served = call->connection;
	signal(SIGALRM, on_alarm);
	alarm(WORKER_TIMEOUT_S);
	if (serve(call, group, settings, slots) < 0)
		worker_refuse(call);
	_exit(EXIT_SUCCESS);
}
