#include "netproxy/server/listen.h"

#include <uv.h>

#include "base/error.h"
#include "netproxy/server/greeting.h"

#define REST_MS 100

static struct listener {
	int fd;
	bool starts_with_tls;
	uv_poll_t poll;
	uv_timer_t rest;
} listeners[PROXY_LISTENERS] = {
	{ .starts_with_tls = false },
	{ .starts_with_tls = false },
	{ .starts_with_tls = true },
};

static void on_connection(uv_poll_t *poll, int status, int events);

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
	if (fd >= 0)
		greeting_accept(fd, listener->starts_with_tls);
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
