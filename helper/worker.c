/* One connection: admit it, count it, put it under its user's ceilings, and start its program. */
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "helper/internal.h"

#define DEFAULT_CONNECTIONS 256
#define DEFAULT_TASKS 8192
#define DEFAULT_MEMORY_PERCENT 75

#define WORKER_PATIENCE_S 20
#define SLOT_PATIENCE_MS 250 /* a run's result reaches its caller before its builder has gone */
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
	uint64_t deadline = clock_now_ms() + SLOT_PATIENCE_MS;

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
		"you have reached the helper's ceiling of connections = %u. Wait for a run "
		"to end, or have it raised under [helper] in the helper's policy.",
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
	alarm(WORKER_PATIENCE_S);
	if (serve(call, group, settings, slots) < 0)
		worker_refuse(call);
	_exit(EXIT_SUCCESS);
}
