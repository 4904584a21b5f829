#include "plan/ports.h"

#include <arpa/inet.h>
#include <fnmatch.h>

#include "base/error.h"

/* Of an entry such as "*.a.org:8443/path". An address has no name to look up, and gives NULL. */
static const char *
name_of(struct arena *arena, const char *entry)
{
	const char *name = arena_copy_bytes(arena, entry, strcspn(entry, ":/"));

	return *name == '[' || inet_pton(AF_INET, name, &(struct in_addr){ 0 }) == 1 ? NULL : name;
}

static uint32_t
port_of(const char *entry)
{
	const char *end = entry + strcspn(entry, ":/");

	return *end == ':' ? strtoul(end + 1, NULL, 10) : PLAN_HTTPS_PORT;
}

static void
add_port(struct sandbox_plan *plan, struct plan_port port)
{
	FOR_EACH_IN(other, plan->ports)
		if (other->address == port.address && other->port == port.port)
			return;
	if (plan->ports.count <= PLAN_PORTS_MAX)
		*ARENA_APPEND(&plan->arena, plan->ports) = port;
}

static void
add_ports_of(struct sandbox_plan *plan, const struct strings *entries, struct plan_port port)
{
	AUTO_ARENA struct arena arena = { 0 };

	FOR_EACH_IN(entry, *entries) {
		const char *pattern = name_of(&arena, *entry);

		port.port = port_of(*entry);
		if (pattern && fnmatch(pattern, port.name, 0) == 0)
			add_port(plan, port);
	}
}

/* Gives the name an address, unless it has one. Returns false if its ports do not fit. */
static bool
add_address(struct sandbox_plan *plan, const char *name)
{
	size_t count = plan->ports.count;
	struct plan_port port = { name, count ? plan->ports.items[count - 1].address + 1 : 1,
				  .port = PLAN_HTTPS_PORT };

	FOR_EACH_IN(other, plan->ports)
		if (same(other->name, name))
			return true;
	FOR_EACH_IN(grant, plan->egress)
		add_ports_of(plan, &grant->tcp,
			     (struct plan_port){ name, port.address, .plain = true });
	FOR_EACH_IN(grant, plan->egress) {
		add_ports_of(plan, &grant->allow, port);
		add_ports_of(plan, &grant->tunnel, port);
	}
	add_port(plan, port); /* a narrower entry may have it */
	if (plan->ports.count <= PLAN_PORTS_MAX)
		return true;
	plan->ports.count = count;
	return false;
}

/* For the entries of that `plain` kind that need one. Returns false once one does not fit. */
static bool
add_addresses(struct sandbox_plan *plan, const struct strings *entries, bool plain)
{
	FOR_EACH_IN(entry, *entries) {
		const char *name = plain || port_of(*entry) != PLAN_HTTPS_PORT
					   ? name_of(&plan->arena, *entry)
					   : NULL;

		if (name && !add_address(plan, name))
			return false;
	}
	return true;
}

int
plan_add_ports(struct sandbox_plan *plan)
{
	FOR_EACH_IN(grant, plan->egress)
		if (!add_addresses(plan, &grant->tcp, true))
			return error_set(
				-E2BIG,
				"the hosts under `tcp` need more than %d ports inside, with "
				"port 443 of each. Give the run fewer of them.",
				PLAN_PORTS_MAX);
	FOR_EACH_IN(grant, plan->egress)
		if (!add_addresses(plan, &grant->allow, false) ||
		    !add_addresses(plan, &grant->tunnel, false))
			break;
	return 0;
}

bool
plan_same_ports(const struct sandbox_plan *a, const struct sandbox_plan *b)
{
	if (a->ports.count != b->ports.count)
		return false;
	for (size_t i = 0; i < a->ports.count; i++)
		if (a->ports.items[i].address != b->ports.items[i].address ||
		    a->ports.items[i].port != b->ports.items[i].port)
			return false;
	return true;
}

/* The name itself wins, and then the longest wildcard, which has the ports of the shorter. */
uint32_t
plan_find_address(const struct sandbox_plan *plan, const char *name)
{
	const struct plan_port *best = NULL;

	FOR_EACH_IN(port, plan->ports) {
		if (same(port->name, name))
			return port->address;
		if (fnmatch(port->name, name, 0) == 0 &&
		    (!best || strlen(port->name) > strlen(best->name)))
			best = port;
	}
	return best ? best->address : 0;
}

struct in_addr
plan_address(uint32_t number)
{
	return (struct in_addr){ number ? htonl(PLAN_PORTS_NETWORK + number)
					: inet_addr(PLAN_PROXY_ADDRESS) };
}

int
plan_port_listen(const struct plan_port *port, int fd)
{
	const struct sockaddr_in address = { AF_INET, htons(port->port),
					     .sin_addr = plan_address(port->address) };

	/* The remains of a connection to a server of the command's are not in the way. */
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return 0;
}
