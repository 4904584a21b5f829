/* gVisor's sockets cannot be handed out. So inside, each of the proxy's ports has a relay. */
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/pump.h"
#include "base/socket.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/init/listeners.h"
#include "plan/ports.h"

struct connection {
	struct way {
		struct pump pump;
		struct connection *connection;
	} ways[2];
	atomic_int open_ways;
};

/* What the thread waits for. The plan's ports come last. */
enum {
	QUERIES,
	PROXY_PORT,
	HTTPS_PORT,
	NAMED_PORTS,
	PORTS_MAX = NAMED_PORTS + PLAN_PORTS_MAX
};

static const struct sandbox_plan *plan;
static struct pollfd ports[PORTS_MAX]; /* -1 for one that does not listen yet */
static const char *sockets[PORTS_MAX] = { [PROXY_PORT] = GVISOR_PORT_SOCKET, GVISOR_HTTPS_SOCKET };
static int resolver;
static sem_t room;

static void
end_way(struct pump *pump)
{
	struct connection *connection = ((struct way *)pump)->connection;

	shutdown(pump->to, SHUT_WR);
	if (atomic_fetch_sub(&connection->open_ways, 1) > 1)
		return;
	close(pump->from);
	close(pump->to);
	free(connection);
	sem_post(&room);
}

static void
end_thread(struct pump *pump)
{
	pthread_detach(pthread_self());
	end_way(pump);
}

/* A client that writes no more may still read. The proxy is told when it has gone altogether. */
static void
end_upload(struct pump *pump)
{
	if (pump->error == 0) {
		shutdown(pump->to, SHUT_WR);
		while (poll(&(struct pollfd){ .fd = pump->from }, 1, -1) < 0 && errno == EINTR)
			;
		shutdown(pump->to, SHUT_RDWR);
	}
	end_thread(pump);
}

static void
carry(int client, int proxy)
{
	struct connection *connection = must(malloc(sizeof(*connection)));

	*connection = (struct connection){
		.ways = { { { .from = client, .to = proxy, .stop = -1, .done = end_upload },
			    connection },
			  { { .from = proxy, .to = client, .stop = -1, .done = end_thread },
			    connection } },
		.open_ways = 2,
	};
	sem_wait(&room);
	for (int i = 0; i < 2; i++)
		if (pump_start(&connection->ways[i].pump) < 0)
			end_way(&connection->ways[i].pump);
}

/* An answer that has an address ends with it. A port that is taken is tried at the next lookup. */
static void
open_late_ports(const char *answer, size_t size)
{
	for (size_t i = 0; i < plan->ports.count; i++) {
		struct in_addr address = plan_address(plan->ports.items[i].address);

		if (ports[NAMED_PORTS + i].fd < 0 && size >= sizeof(address) &&
		    memcmp(answer + size - sizeof(address), &address, sizeof(address)) == 0)
			ports[NAMED_PORTS + i].fd = listeners_open(&plan->ports.items[i], true);
	}
}

/* The proxy answers every query, in turn. */
static void
carry_lookup(void)
{
	char message[512];
	struct sockaddr_in client;
	ssize_t size = recvfrom(ports[QUERIES].fd, message, sizeof(message), MSG_DONTWAIT, &client,
				&(socklen_t){ sizeof(client) });

	if (size <= 0 || send(resolver, message, size, MSG_NOSIGNAL) < 0)
		return;
	size = recv(resolver, message, sizeof(message), 0);
	if (size <= 0)
		return;
	open_late_ports(message, size);
	(void)sendto(ports[QUERIES].fd, message, size, MSG_DONTWAIT, &client, sizeof(client));
}

static void *
relay_main(UNUSED void *context)
{
	size_t count = NAMED_PORTS + plan->ports.count;

	while (poll(ports, count, -1) >= 0 || errno == EINTR) {
		if (ports[QUERIES].revents)
			carry_lookup();
		for (size_t i = PROXY_PORT; i < count; i++) {
			AUTO_CLOSE int client =
				ports[i].revents ? accept4(ports[i].fd, NULL, NULL, SOCK_CLOEXEC)
						 : -1;
			int proxy = client < 0 ? -1 : socket_connect(sockets[i]);

			if (proxy >= 0)
				carry(fd_take(&client), proxy);
		}
	}
	return NULL;
}

int
relay_listen(struct setup *setup)
{
	static struct arena arena;

	plan = setup->plan;
	if (!plan->listen)
		return 0;
	FOR_EACH(port, ports)
		*port = (struct pollfd){ -1, POLLIN, 0 };
	TRY(listeners_open_fixed(setup));
	resolver = fd_take(&setup->resolver);
	ports[QUERIES].fd = fd_take(&setup->fds[SANDBOX_FD_RESOLVER]);
	ports[PROXY_PORT].fd = fd_take(&setup->fds[SANDBOX_FD_PROXY_PORT]);
	ports[HTTPS_PORT].fd = fd_take(&setup->fds[SANDBOX_FD_HTTPS_PORT]);
	for (size_t i = 0; i < plan->ports.count; i++) {
		const struct plan_port *port = &plan->ports.items[i];

		sockets[NAMED_PORTS + i] =
			arena_printf(&arena, GVISOR_NAMED_SOCKET, port->address, port->port);
		if (!plan_port_is_late(port))
			TRY(ports[NAMED_PORTS + i].fd = listeners_open(port, true));
	}
	return 0;
}

int
relay_start(struct setup *setup)
{
	pthread_t thread;
	int code;

	if (!setup->plan->listen)
		return 0;
	sem_init(&room, 0, RELAY_CONNECTIONS_MAX);
	code = pthread_create(&thread, NULL, relay_main, NULL);
	return code ? error_set(-code, "cannot start the relay to the proxy: %m.") : 0;
}
