/*
 * The inner half of a published port. For each connection that the session accepts on the host, it
 * sends init a socket, and init relays that to the port on the sandbox's own loopback.
 */
#pragma once

#include "base/relay.h"
#include "launcher/protocol.h"

struct ports {
	struct port_connection {
		struct relay relay; /* the session's socket, and then the one inside */
		uint16_t port;
		int family; /* that is being tried; 0 once it is connected */
	} items[KEPT_CONNECTIONS_MAX];
	size_t count;
};

/* Takes the socket over, and closes it if nothing listens on that port. */
void ports_connect(struct ports *ports, int socket, uint16_t port);

void ports_wait(const struct ports *ports, struct waits *waits);
void ports_step(struct ports *ports, const struct waits *waits);
