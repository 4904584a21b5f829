/* Moves connections through their stages, in turn, and ends those that take too long. */
#include "netproxy/server/connection.h"

#include "netproxy/client/protocol.h"
#include "netproxy/tls/tls.h"

#define SECONDS 1000
#define ENDLESS (UINT64_MAX / 2) /* the run's own timeout is the limit */
#define STEPS_A_TURN 64
#define RETRY_MS 5

static struct connection *connections;
static size_t count;
static uv_timer_t sweeper, retrier;
static uv_idle_t resumer;

static bool
say_farewell(struct connection *connection)
{
	struct link *client = &connection->client;
	int status = link_flush(client);

	origin_close(connection);
	if (status == -EAGAIN)
		return link_discard(client);
	tls_close(TAKE(client->tls), status == 0 && !connection->cut);
	shutdown(client->fd, SHUT_WR);
	return connection_enter(connection, status < 0 ? STAGE_CLOSED : STAGE_LINGER);
}

/* Closing with input unread sends a reset, which would cost a client that uploads our answer. */
static bool
linger(struct connection *connection)
{
	return link_discard(&connection->client) ||
	       (!connection->client.reading_awaits && connection_enter(connection, STAGE_CLOSED));
}

/* A reset overtakes whatever is still on its way, so closing waits until nothing is. */
static bool
drain(struct connection *connection)
{
	bool flushed = link_flush(&connection->client) != -EAGAIN;
	size_t undrained = link_unsent(&connection->client) + link_unsent(&connection->origin);

	if (flushed && undrained == 0)
		return connection_enter(connection, STAGE_CLOSED);
	if (undrained != connection->undrained) /* a peer that reads has its time anew */
		connection_enter(connection, STAGE_DRAIN);
	connection->undrained = undrained;
	return link_discard(&connection->client) || connection_retry_soon(connection);
}

static bool
drop(struct connection *connection)
{
	return exchange_abandon(connection, "timeout");
}

static const struct {
	bool (*step)(struct connection *connection);
	bool (*time_out)(struct connection *connection);
	uint64_t patience;
} stages[STAGE_CLOSED + 1] = {
	[STAGE_REQUEST] = { request_read, drop, 60 * SECONDS },
	[STAGE_HELLO] = { greeting_read_hello, drop, 30 * SECONDS },
	[STAGE_HANDSHAKE] = { greeting_handshake, drop, 30 * SECONDS },
	[STAGE_QUESTION] = { owner_await, owner_give_up, DOOR_ANSWER_MS },
	[STAGE_LOOKUP] = { origin_await_lookup, origin_time_out, 30 * SECONDS },
	[STAGE_DIAL] = { origin_await_dial, origin_time_out, 10 * SECONDS },
	[STAGE_UPSTREAM] = { origin_await_upstream, origin_time_out, 30 * SECONDS },
	[STAGE_VERIFY] = { origin_verify, origin_time_out, 30 * SECONDS },
	[STAGE_RELAY] = { relay_step, drop, ENDLESS },
	[STAGE_TUNNEL] = { tunnel_step, drop, ENDLESS },
	[STAGE_FAREWELL] = { say_farewell, drop, ENDLESS },
	[STAGE_LINGER] = { linger, drop, 10 * SECONDS },
	[STAGE_DRAIN] = { drain, drop, 10 * SECONDS },
};

bool
connection_enter(struct connection *connection, enum stage stage)
{
	/* The wait for the next request starts once the last response has been taken. */
	bool delivering = stage == STAGE_REQUEST && buffer_length(&connection->client.output) > 0;
	/* A broken tunnel only delivers what it holds, to a peer that may never read. */
	uint64_t patience = stages[connection->exchange.broken ? STAGE_DRAIN : stage].patience;

	connection->stage = stage;
	connection->deadline = uv_now(uv_default_loop()) + (delivering ? ENDLESS : patience);
	return true;
}

static void
release(struct connection *connection)
{
	greeting_log_unheard(connection);
	exchange_finish(&connection->exchange);
	origin_close(connection);
	link_close(&connection->client);
	*connection->link_to_this = connection->next;
	if (connection->next)
		connection->next->link_to_this = connection->link_to_this;
	count--;
	free(connection->refusal);
	free(connection);
}

static void
advance_unfinished(void)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		if (each->unfinished)
			connection_advance(each);
	}
}

static void
on_resume(uv_idle_t *idle)
{
	uv_idle_stop(idle);
	advance_unfinished();
}

static void
on_retry(UNUSED uv_timer_t *timer)
{
	advance_unfinished();
}

bool
connection_retry_soon(struct connection *connection)
{
	connection->unfinished = true;
	if (!uv_is_active((uv_handle_t *)&retrier))
		uv_timer_start(&retrier, on_retry, RETRY_MS, 0);
	return false;
}

void
connection_advance(void *opaque)
{
	struct connection *connection = opaque;
	int steps = 0;

	connection->unfinished = false;
	while (connection->stage != STAGE_CLOSED && stages[connection->stage].step(connection)) {
		if (connection->exchange.broken) /* a peer that reads has its time anew */
			connection_enter(connection, connection->stage);
		if (++steps == STEPS_A_TURN) {
			connection->unfinished = true;
			uv_idle_start(&resumer, on_resume);
			break;
		}
	}
	if (connection->stage == STAGE_CLOSED) {
		release(connection);
		return;
	}
	link_watch(&connection->client);
	link_watch(&connection->origin);
}

void
connection_open(int fd, enum stage stage)
{
	struct connection *connection = must(calloc(1, sizeof(*connection)));

	if (link_open(&connection->client, fd, connection_advance, connection) < 0) {
		free(connection);
		return;
	}
	connection->origin.fd = -1;
	connection->next = connections;
	connection->link_to_this = &connections;
	if (connections)
		connections->link_to_this = &connection->next;
	connections = connection;
	count++;
	connection_enter(connection, stage);
	connection_advance(connection);
}

static void
on_sweep(uv_timer_t *timer)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		if (each->deadline <= uv_now(timer->loop))
			stages[each->stage].time_out(each);
		else if (!each->half_closed)
			continue;
		connection_advance(each);
	}
}

void
connections_start(void)
{
	uv_idle_init(uv_default_loop(), &resumer);
	uv_timer_init(uv_default_loop(), &retrier);
	uv_timer_init(uv_default_loop(), &sweeper);
	uv_timer_start(&sweeper, on_sweep, SECONDS, SECONDS);
}

void
connections_stop(void)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		if (each->stage != STAGE_TUNNEL || !tunnel_finish_upload(each))
			exchange_abandon(each, "ended");
		release(each);
	}
}

size_t
connections_count(void)
{
	return count;
}

struct connection *
connections_first(void)
{
	return connections;
}
