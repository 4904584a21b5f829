#include "netproxy/server/listen.h"

#include <uv.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/socket.h"
#include "netproxy/server/greeting.h"
#include "netproxy/server/server.h"
#include "plan/ports.h"

#define REST_MS 100

static struct listener {
	int fd;
	bool open;
	const struct plan_port *port; /* NULL if its clients speak proxy HTTP */
	uv_poll_t poll;
	uv_timer_t rest;
} own[PROXY_SOCKET_HTTPS + 1], named[PLAN_PORTS_MAX];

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
		greeting_accept(fd, listener->port);
}

static int
watch(struct listener *listener)
{
	TRY(uv_poll_init(uv_default_loop(), &listener->poll, listener->fd));
	uv_timer_init(uv_default_loop(), &listener->rest);
	listener->poll.data = listener->rest.data = listener;
	listener->open = true;
	on_rested(&listener->rest);
	return 0;
}

/* A port that is opened late comes as a TCP socket that does not listen yet. */
static int
take(struct listener *listener, int fd, const struct plan_port *port, bool may_be_late)
{
	int domain = socket_option(fd, SO_DOMAIN), status;
	bool listens = socket_option(fd, SO_ACCEPTCONN) == 1;
	bool fits = listens ? domain == AF_UNIX || domain == AF_INET || domain == AF_INET6
			    : domain == AF_INET && may_be_late;

	*listener = (struct listener){ fd, .port = port };
	if (!fits || socket_option(fd, SO_TYPE) != SOCK_STREAM)
		return error_set(-ENOTSOCK, "the proxy takes listening sockets, and nothing else.");
	status = listens ? watch(listener) : 0;
	return status < 0 ? error_set(status, "the proxy cannot listen on descriptor %d: %m.", fd)
			  : 0;
}

int
listen_start(int fds[PROXY_SOCKET_COUNT])
{
	static const struct plan_port https = { .port = PLAN_HTTPS_PORT };

	for (size_t i = 0; i < COUNT_OF(own); i++)
		TRY(take(&own[i], fd_take(&fds[i]), i == PROXY_SOCKET_HTTPS ? &https : NULL,
			 false));
	for (size_t i = 0; i < server.plan.ports.count; i++)
		TRY(take(&named[i], channel_receive_fd(fds[PROXY_SOCKET_PORTS]),
			 &server.plan.ports.items[i], true));
	return 0;
}

int
listen_open(const struct plan_port *port)
{
	struct listener *listener = &named[port - server.plan.ports.items];

	if (listener->open)
		return 0;
	TRY(plan_port_listen(port, listener->fd));
	return watch(listener);
}
