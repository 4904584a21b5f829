#include "netproxy/server/resolver.h"

#include <fnmatch.h>
#include <uv.h>

#include "base/socket.h"
#include "base/text.h"
#include "netproxy/rules/dns.h"
#include "netproxy/server/exchange.h"
#include "netproxy/server/listen.h"
#include "plan/ports.h"

/* Fewer than SERVER_DENIALS_MAX, so that lookups alone never close the way out. */
#define DENIALS_MAX 250

/* Programs ask for these of their own accord, and mean no other machine. */
static const char *const local_names[] = {
	"",           "localhost", "*.localhost", PLAN_HOSTNAME, "*.localdomain", "*.in-addr.arpa",
	"*.ip6.arpa",
};

static bool
is_local(const char *name)
{
	FOR_EACH(pattern, local_names)
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}

/* One lookup is two queries, for IPv4 and IPv6, and is recorded once. */
static bool
is_second_half(const struct dns_query *query)
{
	static struct dns_query first;
	bool second = same(first.name, query->name) && first.type != query->type;

	first = second ? (struct dns_query){ 0 } : *query;
	return second;
}

static void
record_denial(const struct dns_query *query, uint16_t port, const char *reason, const char *message)
{
	struct server_denials *denials = exchanges_denied();
	struct exchange exchange = { .method = "DNS", .lookup = true, .target.port = port };

	if (is_second_half(query) || denials->lookups == DENIALS_MAX)
		return;
	if (++denials->lookups == DENIALS_MAX)
		message = arena_printf(&exchange.arena,
				       "%s No further lookups are recorded for up to %d minutes.",
				       message, SERVER_DENIALS_MINUTES);
	text_copy(exchange.target.host, sizeof(exchange.target.host), query->name);
	exchange_deny(&exchange, reason, message);
	exchange_finish(&exchange);
}

/* Returns whether the name can be reached on any of its ports. */
static bool
open_ports(const struct dns_query *query, uint32_t address)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct target target = { 0 };
	bool reachable = false;

	text_copy(target.host, sizeof(target.host), query->name);
	FOR_EACH_IN(port, server.plan.ports) {
		int status;

		target.port = port->port;
		if (port->address != address || !rules_list(&server.plan, &target))
			continue;
		status = listen_open(port);
		reachable |= status == 0;
		if (status < 0)
			record_denial(query, target.port, "port",
				      arena_printf(&arena,
						   "port %u of %s cannot be opened in the sandbox: "
						   "%s. Have your own server on that port listen "
						   "on 127.0.0.1, and not on every address.",
						   target.port, target.host, strerror(-status)));
	}
	return reachable;
}

static size_t
answer(uint8_t message[DNS_MESSAGE_MAX], size_t size)
{
	struct dns_query query;
	struct ruling ruling;
	struct in_addr address;
	uint32_t number;

	if (!dns_read_query(message, size, &query))
		return dns_write_answer(message, &query, DNS_MALFORMED, NULL);
	rules_judge_name(&server.plan, query.name, &ruling);
	if (!ruling.grant) {
		if (!is_local(query.name))
			record_denial(&query, 0, ruling.reason, ruling.message);
		return dns_write_answer(message, &query, DNS_NO_SUCH_NAME, NULL);
	}
	if (query.type != DNS_TYPE_A)
		return dns_write_answer(message, &query, DNS_NO_ERROR, NULL);
	number = plan_find_address(&server.plan, query.name);
	if (number && !open_ports(&query, number))
		return dns_write_answer(message, &query, DNS_FAILURE, NULL);
	address = plan_address(number);
	return dns_write_answer(message, &query, DNS_NO_ERROR, &address);
}

/* Every datagram is answered, since a relay waits for that. */
static void
on_query(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
	uint8_t message[DNS_MESSAGE_MAX] = { 0 };
	struct sockaddr_in peer = { 0 };
	int fd = *(int *)poll->data;
	ssize_t size = recvfrom(fd, message, sizeof(message), MSG_DONTWAIT, &peer,
				&(socklen_t){ sizeof(peer) });
	bool by_udp = peer.sin_family == AF_INET;

	if (size >= 0)
		(void)sendto(fd, message, answer(message, size), MSG_DONTWAIT,
			     by_udp ? &peer : NULL, by_udp ? sizeof(peer) : 0);
}

int
resolver_start(int fd)
{
	static uv_poll_t poll;
	static int socket;
	int domain = socket_option(fd, SO_DOMAIN), status = -ENOTSOCK;

	if (socket_option(fd, SO_TYPE) == SOCK_DGRAM && (domain == AF_INET || domain == AF_UNIX))
		status = uv_poll_init(uv_default_loop(), &poll, fd);
	if (status < 0)
		return error_set(status, "the proxy cannot answer lookups: %m.");
	socket = fd;
	poll.data = &socket;
	return uv_poll_start(&poll, UV_READABLE, on_query);
}
