/* gVisor's sockets cannot be handed out. So inside, each of the proxy's ports has a relay. */
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/pump.h"
#include "base/socket.h"
#include "launcher/engines/gvisor/parts.h"

struct connection {
	struct way {
		struct pump pump;
		struct connection *connection;
	} ways[2];
	atomic_int open_ways;
};

static const char *const sockets[] = { GVISOR_PORT_SOCKET, GVISOR_HTTPS_SOCKET };
static struct pollfd ports[COUNT_OF(sockets)];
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

static void *
relay_main(UNUSED void *context)
{
	while (poll(ports, COUNT_OF(ports), -1) >= 0 || errno == EINTR) {
		FOR_EACH(port, ports) {
			AUTO_CLOSE int client =
				port->revents ? accept4(port->fd, NULL, NULL, SOCK_CLOEXEC) : -1;
			int proxy = client < 0 ? -1 : socket_connect(sockets[port - ports]);

			if (proxy >= 0)
				carry(fd_take(&client), proxy);
		}
	}
	return NULL;
}

int
relay_start(struct setup *setup)
{
	pthread_t thread;
	int code;

	if (!setup->plan->listen)
		return 0;
	ports[0] = (struct pollfd){ fd_take(&setup->fds[SANDBOX_FD_PROXY_PORT]), POLLIN, 0 };
	ports[1] = (struct pollfd){ fd_take(&setup->fds[SANDBOX_FD_HTTPS_PORT]), POLLIN, 0 };
	sem_init(&room, 0, RELAY_CONNECTIONS_MAX);
	code = pthread_create(&thread, NULL, relay_main, NULL);
	return code ? error_set(-code, "cannot start the relay to the proxy: %m.") : 0;
}
