/* A connection's workers: starting them, and keeping one for the next run. */
#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "gateway/rpc/connection.h"

#define IDLE_MS 60000 /* for which a worker is kept */
#define REUSES_MAX 1000

struct slot *
slots_find(struct connection *connection, json_t *id)
{
	for (size_t i = 0; i < connection->count; i++)
		if (json_equal(connection->slots[i].id, id))
			return &connection->slots[i];
	return NULL;
}

bool
slots_are_full(const struct connection *connection)
{
	size_t in_flight = 0;

	for (size_t i = 0; i < connection->count; i++)
		in_flight += connection->slots[i].id != NULL;
	return in_flight >= CALLS_MAX || connection->count == COUNT_OF(connection->slots);
}

/* A run must not be charged for what the other calls have in store. */
static void
forget_others(struct connection *connection)
{
	buffer_abandon(&connection->client.in);
	buffer_abandon(&connection->client.out);
	for (size_t i = 0; i < connection->count; i++) {
		buffer_abandon(&connection->slots[i].worker.in);
		buffer_abandon(&connection->slots[i].worker.out);
	}
	malloc_trim(0);
}

/* A worker ends with its connection: what stops the server leaves it time to log its run. */
static void
shield_from_signals(void)
{
	sigset_t set;

	setsid();
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static int
start_job(struct connection *connection, struct call *call)
{
	AUTO_CLOSE int ours = -1;
	AUTO_CLOSE int theirs = -1;
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno,
				 "cannot make a socket for the call: %m. Make fewer at once.");
	ours = ends[0];
	theirs = ends[1];
	pid = fork();
	if (pid < 0)
		return error_set(-errno,
				 "cannot start a process for the call: %m. Make fewer at once.");
	if (pid == 0) {
		shield_from_signals();
		fd_close_others(&theirs, 1);
		forget_others(connection);
		worker_main(connection->gateway, call, theirs);
		_exit(EXIT_SUCCESS);
	}
	connection->slots[connection->count++] = (struct slot){
		.id = json_incref(call->id),
		.reuses = call->method == METHOD_RUN ? REUSES_MAX : 0,
		.pid = pid,
		.worker = rpc_peer(fd_take(&ours), SIZE_MAX / 4),
	};
	return 0;
}

static struct slot *
find_idle(struct connection *connection)
{
	for (size_t i = 0; i < connection->count; i++)
		if (connection->slots[i].idle)
			return &connection->slots[i];
	return NULL;
}

static void
dismiss(struct slot *slot)
{
	slot->idle = false;
	shutdown(slot->worker.fd, SHUT_WR);
}

void
slots_retire(struct connection *connection, struct slot *slot)
{
	json_decref(TAKE(slot->id));
	if (slot->reuses == 0 || find_idle(connection)) {
		dismiss(slot);
		return;
	}
	slot->idle = true;
	connection->idle_until = clock_now_ms() + IDLE_MS;
}

void
slots_tend_idle(struct connection *connection)
{
	struct slot *slot = find_idle(connection);

	if (slot && (!connection->reading || clock_now_ms() >= connection->idle_until))
		dismiss(slot);
	if (!slot || !slot->idle)
		connection->idle_until = CLOCK_NEVER;
}

int
slots_assign(struct connection *connection, struct call *call)
{
	struct slot *slot = call->method == METHOD_RUN ? find_idle(connection) : NULL;

	if (!slot)
		return start_job(connection, call);
	slot->id = json_incref(call->id);
	slot->idle = false;
	slot->reuses--;
	rpc_queue(&slot->worker, "",
		  json_pack("{sO sO}", "call", call->id, "params", call->parameters));
	rpc_flush(&slot->worker);
	return 0;
}
