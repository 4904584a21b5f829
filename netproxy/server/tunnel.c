/* Passes a connection through unopened. Its bytes are counted, and never leave the kernel. */
#include <fcntl.h>
#include <unistd.h>

#include "netproxy/server/connection.h"

#define PIPE_SIZE (256 << 10)

struct pipe {
	int ends[2];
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

void
tunnel_release(struct exchange *exchange)
{
	return_pipe(&exchange->up);
	return_pipe(&exchange->down);
}

/* These two return whether they got anywhere, or a negative errno. */
static int
take_in(struct exchange *exchange, struct flow *flow, struct link *from, struct link *to)
{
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
		if (!exchange->broken)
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

static bool
pump(struct exchange *exchange, struct flow *flow, struct link *from, struct link *to)
{
	int taken = take_in(exchange, flow, from, to), given = give_out(flow, to);

	/* What has been paid for is still delivered, both ways. */
	if (taken < 0)
		exchange->broken = exchange->up.ended = exchange->down.ended = true;
	/* So is what a peer sent before it stopped listening. The kernel tells of a reset once. */
	if (given < 0) {
		exchange->broken |= given == -ECONNRESET;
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

bool
tunnel_step(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	bool up = pump(exchange, &exchange->up, &connection->client, &connection->origin);
	bool down = pump(exchange, &exchange->down, &connection->origin, &connection->client);

	if (!is_over(&exchange->up) || !is_over(&exchange->down))
		return up || down || (exchange->up.ended && link_discard(&connection->client));
	if (exchange->broken) {
		link_spoil(&connection->client);
		link_spoil(&connection->origin);
	}
	exchange_finish(exchange);
	return connection_enter(connection, STAGE_DRAIN);
}

bool
tunnel_finish_upload(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;

	connection->client.reading_awaits = 0;
	while (pump(exchange, &exchange->up, &connection->client, &connection->origin))
		;
	return is_over(&exchange->up) && !exchange->broken;
}
