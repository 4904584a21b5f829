/* Accepts connections on the sockets that lie inside the sandbox. */
#include <stdio.h>
#include <unistd.h>

#include "netproxy/server/connection.h"

#define REST_MS 100

static struct listener {
	int fd;
	enum stage stage;
	uv_poll_t poll;
	uv_timer_t rest;
} listeners[PROXY_LISTENERS] = {
	{ .stage = STAGE_REQUEST },
	{ .stage = STAGE_REQUEST },
	{ .stage = STAGE_HELLO },
};

static void on_connection(uv_poll_t *poll, int status, int events);

static void
turn_away(const struct listener *listener, int fd)
{
	AUTO_BUFFER struct buffer answer = { .limit = LINK_READ_SIZE };
	struct exchange exchange = { .method = "", .status = 503 };
	char message[128];

	snprintf(message, sizeof(message),
		 "the sandbox has %d connections open, which is the limit. Close some.",
		 SERVER_CONNECTIONS_MAX);
	exchange_deny(&exchange, "connections", message);
	exchange_finish(&exchange);
	exchange_write_answer(&answer, 503, message, false, true);
	if (listener->stage == STAGE_REQUEST)
		(void)buffer_write(&answer, fd);
	close(fd);
}

static void
on_rested(uv_timer_t *timer)
{
	struct listener *listener = timer->data;

	uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

static void
on_connection(uv_poll_t *poll, int status, UNUSED int events)
{
	struct listener *listener = poll->data;
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	/* With no descriptor to spare the socket stays ready, and asking again would spin. */
	if (status < 0 || (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)) {
		uv_poll_stop(poll);
		uv_timer_start(&listener->rest, on_rested, REST_MS, 0);
	}
	if (fd >= 0 && connections_count() >= SERVER_CONNECTIONS_MAX)
		turn_away(listener, fd);
	else if (fd >= 0)
		connection_open(fd, listener->stage);
}

int
listen_start(const int fds[PROXY_LISTENERS])
{
	FOR_EACH(listener, listeners) {
		int status;

		listener->fd = fds[listener - listeners];
		status = uv_poll_init(uv_default_loop(), &listener->poll, listener->fd);
		if (status < 0)
			return error_set(status, "the proxy cannot listen on descriptor %d: %m.",
					 listener->fd);
		uv_timer_init(uv_default_loop(), &listener->rest);
		listener->poll.data = listener->rest.data = listener;
		on_rested(&listener->rest);
	}
	return 0;
}
