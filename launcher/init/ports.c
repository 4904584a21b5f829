#include "launcher/init/ports.h"

#include <netinet/in.h>

#include "base/fd.h"

/* Returns false if the attempt has failed already. */
static bool
dial(struct port_connection *connection, int family)
{
	uint16_t port = htons(connection->port);
	const struct sockaddr_in ipv4 = { AF_INET, port,
					  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const struct sockaddr_in6 ipv6 = { AF_INET6, port, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	int *fd = &connection->relay.sides[1].fd;
	int status;

	fd_close(fd);
	*fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	connection->family = family;
	status = family == AF_INET ? connect(*fd, &ipv4, sizeof(ipv4))
				   : connect(*fd, &ipv6, sizeof(ipv6));
	return status == 0 || errno == EINPROGRESS;
}

/* A server that listens on "localhost" may have taken ::1 alone. */
void
ports_connect(struct ports *ports, int socket, uint16_t port)
{
	struct port_connection connection = { relay_between(socket, -1), .port = port };

	if (ports->count < KEPT_CONNECTIONS_MAX &&
	    (dial(&connection, AF_INET) || dial(&connection, AF_INET6)))
		ports->items[ports->count++] = connection;
	else
		relay_close(&connection.relay);
}

void
ports_wait(const struct ports *ports, struct waits *waits)
{
	FOR_EACH_IN(connection, *ports) {
		if (connection->family)
			waits_add(waits, connection->relay.sides[1].fd, false, true);
		else
			relay_wait(&connection->relay, waits);
	}
}

/* Returns false once it is over. */
static bool
advance(struct port_connection *connection)
{
	socklen_t size = sizeof(int);
	int error = 0;

	if (connection->family)
		getsockopt(connection->relay.sides[1].fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error)
		return connection->family == AF_INET && dial(connection, AF_INET6);
	connection->family = 0;
	return relay_step(&connection->relay);
}

void
ports_step(struct ports *ports, const struct waits *waits)
{
	for (size_t i = ports->count; i-- > 0;) {
		struct port_connection *connection = &ports->items[i];

		if (relay_is_ready(&connection->relay, waits) && !advance(connection)) {
			relay_close(&connection->relay);
			*connection = ports->items[--ports->count];
		}
	}
}
