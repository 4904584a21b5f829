/* The outer half of a session's published ports: launcher/init/ports.h has the inner one. */
#pragma once

#include "base/relay.h"
#include "launcher/protocol.h"
#include "plan/json.h"

#define PUBLISHED_MAX 32

struct published {
	struct {
		struct published_port {
			int listener;
			uint16_t port, host_port;
			bool chosen; /* the caller named the host's port */
		} items[PUBLISHED_MAX];
		size_t count;
	} ports;
	struct {
		struct relay items[KEPT_CONNECTIONS_MAX];
		size_t count;
	} connections;
};

/* Listens on the host's 127.0.0.1, and returns that port. A `host_port` of 0 picks a free one. */
int published_add(struct published *published, const struct sandbox_plan *plan, uint16_t port,
		  uint16_t host_port);

/* For a sandbox that is built again: closes the connections, and the ports that it may not have. */
void published_narrow(struct published *published, const struct sandbox_plan *plan);

json_t *published_describe(const struct published *published);

void published_wait(const struct published *published, struct waits *waits, int init);

/* `init` is the channel to it. Returns whether there was traffic. */
bool published_step(struct published *published, const struct waits *waits, int init);

void published_close(struct published *published);
