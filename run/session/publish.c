#include "run/session/publish.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/fd.h"
#include "policy/request/request.h"

/* Returns the socket, and gives the port that it got. */
static int
listen_on_loopback(uint16_t *port)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in address = { AF_INET, htons(*port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &address, &size) < 0)
		return -errno;
	*port = ntohs(address.sin_port);
	return fd_take(&fd);
}

int
published_add(struct published *published, const struct sandbox_plan *plan, uint16_t port,
	      uint16_t host_port)
{
	struct published_port added = { .port = port,
					.host_port = host_port,
					.chosen = host_port != 0 };

	TRY(request_check_publish(plan, port, host_port));
	FOR_EACH_IN(known, published->ports)
		if (known->port == port && (host_port == 0 || known->host_port == host_port))
			return known->host_port;
	if (published->ports.count == PUBLISHED_MAX)
		return error_set(-EMFILE, "a session publishes %d ports at most. Start another.",
				 PUBLISHED_MAX);
	added.listener = listen_on_loopback(&added.host_port);
	if (added.listener < 0)
		return error_set(added.listener,
				 "cannot publish at 127.0.0.1:%u: %m. Give another port of the "
				 "host, or 0 for a free one, as in 0:%u.",
				 host_port, port);
	published->ports.items[published->ports.count++] = added;
	return added.host_port;
}

void
published_narrow(struct published *published, const struct sandbox_plan *plan)
{
	size_t kept = 0;

	while (published->connections.count > 0)
		relay_close(&published->connections.items[--published->connections.count]);
	FOR_EACH_IN(each, published->ports) {
		if (request_check_publish(plan, each->port, each->chosen ? each->host_port : 0) ==
		    0)
			published->ports.items[kept++] = *each;
		else
			fd_close(&each->listener);
	}
	published->ports.count = kept;
}

json_t *
published_describe(const struct published *published)
{
	json_t *list = must(json_array());

	FOR_EACH_IN(each, published->ports)
		json_array_append_new(list, json_pack("{si si}", "port", each->port, "host_port",
						      each->host_port));
	return list;
}

/* Past the limit, or while init is behind, new connections wait in the listener's queue. */
void
published_wait(const struct published *published, struct waits *waits, int init)
{
	bool behind = published->ports.count > 0 && !fd_await(init, POLLOUT, 0);

	waits_add(waits, init, false, behind);
	FOR_EACH_IN(each, published->ports)
		waits_add(waits, each->listener,
			  !behind && published->connections.count < KEPT_CONNECTIONS_MAX, false);
	FOR_EACH_IN(relay, published->connections)
		relay_wait(relay, waits);
}

static void
accept_one(struct published *published, const struct published_port *port, int init)
{
	AUTO_CLOSE int client = accept4(port->listener, NULL, NULL, SOCK_CLOEXEC);
	AUTO_CLOSE int ours = -1, theirs = -1;

	if (client < 0 || channel_pair(&ours, &theirs) < 0 ||
	    request_with_fd(init, REQUEST_CONNECT, port->port, theirs) < 0)
		return;
	published->connections.items[published->connections.count++] =
		relay_between(fd_take(&client), fd_take(&ours));
}

bool
published_step(struct published *published, const struct waits *waits, int init)
{
	bool traffic = false;

	for (size_t i = published->connections.count; i-- > 0;) {
		struct relay *relay = &published->connections.items[i];

		if (!relay_is_ready(relay, waits))
			continue;
		traffic = true;
		if (!relay_step(relay)) {
			relay_close(relay);
			*relay = published->connections.items[--published->connections.count];
		}
	}
	FOR_EACH_IN(port, published->ports)
		if (waits_ready(waits, port->listener) &&
		    published->connections.count < KEPT_CONNECTIONS_MAX &&
		    fd_await(init, POLLOUT, 0))
			accept_one(published, port, init);
	return traffic;
}

void
published_close(struct published *published)
{
	FOR_EACH_IN(port, published->ports)
		fd_close(&port->listener);
	FOR_EACH_IN(relay, published->connections)
		relay_close(relay);
}
