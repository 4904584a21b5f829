/* Passes a connection through unopened. Its bytes are counted, and never leave the kernel. */
#include <fcntl.h>
#include <unistd.h>

#include "netproxy/server/handlers.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/server/origin.h"

#define PIPE_SIZE (256 << 10)

struct pipe {
	int ends[2];
};

/* One direction of a tunnel. */
struct flow {
	struct pipe *pipe; /* only while it holds something */
	size_t held;
	bool ended; /* it takes nothing more in */
	bool cut;   /* past `held`, its pipe has bytes that the budget did not cover */
};

struct tunnel {
	struct flow up, down;
	bool broken; /* it is to end in a reset */
};

/* A flow borrows a pipe only while it has bytes in it, so idle tunnels share this one. */
static struct pipe *spare;

static struct pipe *
borrow_pipe(void)
{
	AUTO_FREE struct pipe *pipe = NULL;

	if (spare)
		return TAKE(spare);
	pipe = must(malloc(sizeof(*pipe)));
	if (pipe2(pipe->ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return NULL;
	(void)fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE); /* a smaller one is only slower */
	return TAKE(pipe);
}

static void
return_pipe(struct flow *flow)
{
	struct pipe *pipe = TAKE(flow->pipe);

	if (pipe && !spare && flow->held == 0 && !flow->cut) {
		spare = pipe;
	} else if (pipe) {
		close(pipe->ends[0]);
		close(pipe->ends[1]);
		free(pipe);
	}
}

static void
release(void *state)
{
	struct tunnel *tunnel = state;

	return_pipe(&tunnel->up);
	return_pipe(&tunnel->down);
}

/* These two return whether they got anywhere, or a negative errno. */
static int
take_in(struct exchange *exchange, struct flow *flow, struct link *from, struct link *to)
{
	const struct tunnel *tunnel = exchange->state;
	ssize_t got;

	if (flow->held > 0 || flow->ended || from->reading_awaits)
		return 0;
	if (!flow->pipe && !(flow->pipe = borrow_pipe()))
		return -EMFILE;
	got = splice(from->fd, NULL, flow->pipe->ends[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
	if (got < 0 && errno != EAGAIN)
		return -errno;
	if (got < 0) {
		from->reading_awaits = UV_READABLE;
	} else if (got == 0) {
		flow->ended = true;
		if (!tunnel->broken)
			shutdown(to->fd, SHUT_WR);
	} else {
		flow->held = exchange_charge_bytes(exchange, got);
		flow->cut = flow->held < (size_t)got;
		if (flow->cut)
			exchange_deny(exchange, "bytes", error_text());
	}
	return flow->cut ? -EDQUOT : got >= 0;
}

static int
give_out(struct flow *flow, struct link *to)
{
	ssize_t sent;

	if (flow->held == 0 || to->writing_awaits)
		return 0;
	sent = splice(flow->pipe->ends[0], NULL, to->fd, NULL, flow->held, SPLICE_F_NONBLOCK);
	if (sent < 0 && errno != EAGAIN)
		return -errno;
	if (sent < 0)
		to->writing_awaits = UV_WRITABLE;
	else
		flow->held -= sent;
	return sent > 0;
}

/* Drops what the flow holds, and fails, unless the session's marks let it pass. */
static int
check_marks(struct exchange *exchange, struct flow *flow)
{
	const struct tunnel *tunnel = exchange->state;
	int status = flow == &tunnel->up
			     ? narrowing_check(exchange->grant, false)
			     : narrowing_note_reply(exchange->grant, exchange->target.host);

	if (status < 0) {
		exchange_deny(exchange, "source", error_text());
		flow->held = 0;
		flow->cut = true;
	}
	return status;
}

static bool
pump(struct exchange *exchange, struct flow *flow, struct link *from, struct link *to)
{
	struct tunnel *tunnel = exchange->state;
	int taken = take_in(exchange, flow, from, to), given;

	if (flow->held > 0 && check_marks(exchange, flow) < 0)
		taken = -EPERM;
	given = give_out(flow, to);
	/* What has been paid for is still delivered, both ways. */
	if (taken < 0)
		tunnel->broken = tunnel->up.ended = tunnel->down.ended = true;
	/* So is what a peer sent before it stopped listening. The kernel tells of a reset once. */
	if (given < 0) {
		tunnel->broken |= given == -ECONNRESET;
		return_pipe(flow);
		*flow = (struct flow){ .ended = true };
	}
	if (flow->held == 0)
		return_pipe(flow);
	return taken || given;
}

static bool
is_over(const struct flow *flow)
{
	return flow->ended && flow->held == 0;
}

static void
spoil(struct connection *connection)
{
	link_spoil(&connection->client);
	link_spoil(&connection->origin);
}

static bool
time_out(struct connection *connection)
{
	spoil(connection);
	return connection_abandon(connection, "timeout");
}

/* When the run ends, an upload is still finished if that takes no waiting. */
static bool
stop(struct connection *connection)
{
	struct tunnel *tunnel = connection->exchange.state;

	connection->client.reading_awaits = 0;
	while (pump(&connection->exchange, &tunnel->up, &connection->client, &connection->origin))
		;
	if (is_over(&tunnel->up) && !tunnel->broken)
		return connection_close(connection);
	spoil(connection);
	return connection_abandon(connection, "ended");
}

static bool
pass_bytes(struct connection *connection)
{
	/* A broken tunnel only delivers what it holds, to a peer that may never read. */
	static const struct stage breaking = { pass_bytes, 10 * SECONDS, time_out, stop };
	struct exchange *exchange = &connection->exchange;
	struct tunnel *tunnel = exchange->state;
	bool moved = pump(exchange, &tunnel->up, &connection->client, &connection->origin);

	moved |= pump(exchange, &tunnel->down, &connection->origin, &connection->client);
	if (is_over(&tunnel->up) && is_over(&tunnel->down)) {
		if (tunnel->broken)
			spoil(connection);
		return connection_drain(connection);
	}
	moved = moved || (tunnel->up.ended && link_discard(&connection->client));
	if (moved && tunnel->broken) /* a peer that reads has its time anew */
		connection_enter(connection, &breaking);
	return moved;
}

static bool
open_tunnel(struct connection *connection)
{
	static const struct stage passing = { .step = pass_bytes, .stop = stop };
	struct exchange *exchange = &connection->exchange;

	exchange->status = 200;
	exchange_set_state(exchange, arena_alloc(&exchange->arena, sizeof(struct tunnel)), release);
	return connection_enter(connection, &passing);
}

bool
tunnel_start(struct connection *connection)
{
	connection->exchange.tunnel = true;
	return !connection_may_send(connection) || !connection_charge(connection, 0) ||
	       origin_dial(connection, open_tunnel);
}
