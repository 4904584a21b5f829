/*
 * Where a client that ignores the proxy variables finds the proxy. HTTPS on port 443 needs only
 * PLAN_PROXY_ADDRESS, since the SNI names the host. A name or wildcard that is granted on another
 * port, or under `tcp`, gets an address of its own, with a listener for each of its ports.
 */
#pragma once

#include <netinet/in.h>

#include "plan/plan.h"

#define PLAN_PORTS_MAX 128
#define PLAN_PORTS_NETWORK 0x7f4d0000 /* 127.77.0.0/24 */

/* Fills plan->ports from the egress. Fails if those of `tcp` do not fit; others are left out. */
int plan_add_ports(struct sandbox_plan *plan);

bool plan_same_ports(const struct sandbox_plan *a, const struct sandbox_plan *b);

/* The number of the name's own address, or 0 if it has none. */
uint32_t plan_find_address(const struct sandbox_plan *plan, const char *name);

/* The address with that number, which for 0 is PLAN_PROXY_ADDRESS. */
struct in_addr plan_address(uint32_t number);

/*
 * A listener keeps the command from binding its port on 0.0.0.0. So one that the command could
 * want is opened only when its name is looked up. The others need init's capability.
 */
static inline bool
plan_port_is_late(const struct plan_port *port)
{
	return port->port >= IPPORT_RESERVED;
}

/* Makes a TCP socket listen there. Records no message. */
int plan_port_listen(const struct plan_port *port, int fd);
