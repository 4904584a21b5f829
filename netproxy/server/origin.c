#include "netproxy/server/origin.h"

#include <stdio.h>

#include "netproxy/server/confine.h"
#include "netproxy/server/supervisor.h"
#include "netproxy/tls/tls.h"

#define ADDRESSES_MAX 8

/* libuv cannot stop a lookup, so one that is given up outlives its connection. */
struct dial {
	struct connection *connection;
	connection_step *arrived;
	uv_getaddrinfo_t lookup;
	bool looking_up;
	int status;          /* of the lookup */
	const char *refusal; /* the kind of an address that was passed over */
	struct target peer;  /* the origin, or the upstream proxy */
	struct sockaddr_storage addresses[ADDRESSES_MAX];
	size_t count, tried;
	struct http_message reply; /* of the upstream proxy */
};

static void
end_dial(void *state)
{
	struct dial *dial = state;

	http_reset(&dial->reply);
	dial->connection = NULL;
	if (dial->looking_up)
		uv_cancel((uv_req_t *)&dial->lookup);
	else
		free(dial);
}

void
origin_watch_idle(struct connection *connection)
{
	if (connection->origin.fd >= 0 && link_fill(&connection->origin, false) != -EAGAIN)
		link_close(&connection->origin);
}

static void
describe(const struct sockaddr_storage *address, char *text, size_t size)
{
	char host[INET6_ADDRSTRLEN] = "", port[8] = "";

	getnameinfo((const struct sockaddr *)address, sizeof(*address), host, sizeof(host), port,
		    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, size, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static void
consider(struct dial *dial, const struct sockaddr *address, size_t size, bool pinned)
{
	const char *refusal = address_refusal(address, pinned);

	if (refusal)
		dial->refusal = refusal;
	else if (dial->count < ADDRESSES_MAX)
		memcpy(&dial->addresses[dial->count++], address, size);
}

/* Goes past the next address that is of `family` or, without `of_it`, is not. */
static void
consider_next(struct dial *dial, const struct addrinfo **list, int family, bool of_it)
{
	while (*list && ((*list)->ai_family == family) != of_it)
		*list = (*list)->ai_next;
	if (!*list)
		return;
	/* The policy names the upstream proxy, which is as good as a pin. */
	consider(dial, (*list)->ai_addr, (*list)->ai_addrlen, server.plan.upstream != NULL);
	*list = (*list)->ai_next;
}

static void
on_lookup(uv_getaddrinfo_t *lookup, int status, struct addrinfo *found)
{
	struct dial *dial = lookup->data;

	dial->looking_up = false;
	dial->status = status;
	/* IPv6 and IPv4 take turns, as in RFC 8305, since either may lead nowhere. */
	for (const struct addrinfo *first = found, *other = found; first || other;) {
		consider_next(dial, &first, found->ai_family, true);
		consider_next(dial, &other, found->ai_family, false);
	}
	uv_freeaddrinfo(found);
	if (dial->connection)
		connection_advance(dial->connection);
	else
		free(dial);
}

static void
look_up(struct dial *dial)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char port[8];

	snprintf(port, sizeof(port), "%u", dial->peer.port);
	dial->lookup.data = dial;
	dial->status = uv_getaddrinfo(uv_default_loop(), &dial->lookup, on_lookup, dial->peer.host,
				      port, &hints);
	dial->looking_up = dial->status == 0;
}

/* The policy has checked that it is [http://]host:port, where the host may be an address. */
static struct target
upstream_target(void)
{
	const char *host = server.plan.upstream, *colon = strrchr(host, ':');
	struct target target = { 0 };

	if (starts_with(host, "http://"))
		host += strlen("http://");
	if (colon && colon > host) {
		int bracket = host[0] == '[';

		snprintf(target.host, sizeof(target.host), "%.*s",
			 (int)(colon - host) - 2 * bracket, host + bracket);
		target.port = (uint16_t)strtoul(colon + 1, NULL, 10);
	}
	return target;
}

/* Nothing is looked up. */
static bool
read_literal(const char *host, struct sockaddr_storage *address)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	struct addrinfo *found;

	if (getaddrinfo(host, NULL, &hints, &found) != 0)
		return false;
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

bool
origin_reuse(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;

	connection->origin.reading_awaits = 0;
	origin_watch_idle(connection);
	if (connection->origin.fd < 0 || connection->origin_grant != exchange->grant ||
	    !target_equal(&connection->origin_target, &exchange->target))
		return false;
	exchange->uses_origin = true;
	exchange->address = connection->origin_address;
	return true;
}

static bool
time_out(struct connection *connection)
{
	return connection_fail(connection, 504, "timeout",
			       "%s could not be reached in time. Try again later.",
			       connection->exchange.target.host);
}

static bool
verify(struct connection *connection)
{
	const struct dial *dial = connection->exchange.state;
	int status = link_handshake(&connection->origin);

	if (status == -EAGAIN)
		return false;
	if (status < 0)
		return connection_fail(connection, 502, "tls", "%s", error_text());
	return dial->arrived(connection);
}

static const struct stage verifying = {
	.step = verify,
	.timeout_ms = 30 * SECONDS,
	.time_out = time_out,
};

static bool
arrive(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const struct dial *dial = exchange->state;

	if (exchange->tunnel)
		return dial->arrived(connection);
	if (tls_connect(server.tls, connection->origin.fd, exchange->target.host,
			exchange->grant->ca_file, &connection->origin.tls) < 0)
		return connection_fail(connection, 502, "tls", "%s", error_text());
	return connection_enter(connection, &verifying);
}

static bool
await_upstream(struct connection *connection)
{
	struct dial *dial = connection->exchange.state;
	struct http_message *reply = &dial->reply;
	const char *host = connection->exchange.target.host;
	ssize_t got = link_flush(&connection->origin);

	if (got == 0)
		got = link_fill(&connection->origin, true);
	if (got == -EAGAIN)
		return false;
	if (got <= 0 || http_read(reply, &connection->origin.input, NULL) < 0)
		return connection_fail(connection, 502, "upstream",
				       "the upstream proxy %s gave no HTTP answer about %s. Ask a "
				       "human to check [proxy] upstream.",
				       server.plan.upstream, host);
	if (!reply->has_head)
		return true;
	if (reply->status / 100 != 2)
		return connection_fail(connection, 502, "upstream",
				       "the upstream proxy %s answered %u to a CONNECT to %s. "
				       "Ask a human.",
				       server.plan.upstream, reply->status, host);
	return arrive(connection);
}

static const struct stage asking_upstream = {
	.step = await_upstream,
	.timeout_ms = 30 * SECONDS,
	.time_out = time_out,
};

/* Where the way out is a company's proxy, only that can look public names up. */
static bool
ask_upstream(struct connection *connection)
{
	const struct exchange *exchange = &connection->exchange;
	struct target_text authority = target_text(&exchange->target);
	size_t length = strlen(authority.text);
	struct sockaddr_storage pin;

	if (rules_find_pin(exchange->grant, &exchange->target, &pin))
		describe(&pin, authority.text, sizeof(authority.text));
	else if (exchange->target.port == PLAN_HTTPS_PORT)
		snprintf(authority.text + length, sizeof(authority.text) - length, ":443");
	(void)buffer_printf(&connection->origin.output, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n",
			    authority.text, authority.text);
	return connection_enter(connection, &asking_upstream);
}

static int
start_connecting(struct connection *connection, const struct sockaddr_storage *address)
{
	int fd = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	describe(address, connection->origin_address, sizeof(connection->origin_address));
	connection->exchange.address = connection->origin_address;
	if (fd < 0)
		return -errno;
	TRY(link_open(&connection->origin, fd, connection_advance, connection));
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
	    errno != EINPROGRESS)
		return -errno;
	connection->origin.writing_awaits = UV_WRITABLE;
	return 0;
}

static const char *
role(void)
{
	return server.plan.upstream ? "the upstream proxy " : "";
}

static const struct stage connecting;

/* `status` says why the last address failed. */
static bool
dial_next(struct connection *connection, int status)
{
	struct dial *dial = connection->exchange.state;

	while (dial->tried < dial->count) {
		link_close(&connection->origin);
		status = start_connecting(connection, &dial->addresses[dial->tried++]);
		if (status == 0)
			return connection_enter(connection, &connecting);
	}
	return connection_fail(connection, status == -ETIMEDOUT ? 504 : 502, "connect",
			       "cannot connect to %s%s at %s: %s. Try again later.", role(),
			       dial->peer.host, connection->origin_address, strerror(-status));
}

static bool
await_connect(struct connection *connection)
{
	int error = 0;

	if (connection->origin.writing_awaits)
		return false;
	if (getsockopt(connection->origin.fd, SOL_SOCKET, SO_ERROR, &error,
		       &(socklen_t){ sizeof(error) }) < 0)
		error = errno;
	if (error)
		return dial_next(connection, -error);
	return server.plan.upstream ? ask_upstream(connection) : arrive(connection);
}

static bool
give_up_address(struct connection *connection)
{
	return dial_next(connection, -ETIMEDOUT);
}

static const struct stage connecting = {
	.step = await_connect,
	.timeout_ms = 10 * SECONDS,
	.time_out = give_up_address,
};

#define LOST_NAME_SERVERS "the host's name servers have changed."

static bool
await_lookup(struct connection *connection)
{
	const struct dial *dial = connection->exchange.state;

	if (dial->looking_up)
		return false;
	if (dial->count > 0)
		return dial_next(connection, 0);
	if (dial->refusal)
		return connection_refuse(
			connection, 403, "address",
			"%s leads to an address that is not public (%s). Ask a human: "
			"`resolve` can pin it to a loopback or private address.",
			dial->peer.host, dial->refusal);
	if (confine_has_lost_name_servers()) {
		(void)supervisor_send(PROXY_FAILED, LOST_NAME_SERVERS);
		return connection_fail(connection, 502, "lookup",
				       "cannot look up %s%s: " LOST_NAME_SERVERS
				       " Try again in a new command.",
				       role(), dial->peer.host);
	}
	return connection_fail(connection, 502, "lookup",
			       "cannot look up %s%s: %s. Check the name.", role(), dial->peer.host,
			       uv_strerror(dial->status));
}

static const struct stage looking_up = {
	.step = await_lookup,
	.timeout_ms = 30 * SECONDS,
	.time_out = time_out,
};

bool
origin_dial(struct connection *connection, connection_step *arrived)
{
	struct exchange *exchange = &connection->exchange;
	struct sockaddr_storage known = { 0 };
	struct dial *dial;
	bool pinned;

	if (!connection_may_send(connection))
		return true;
	dial = must(calloc(1, sizeof(*dial)));
	exchange->uses_origin = true;
	link_close(&connection->origin);
	connection->origin_target = exchange->target;
	connection->origin_grant = exchange->grant;
	connection_enter(connection, &looking_up);
	exchange_set_state(exchange, dial, end_dial);
	dial->arrived = arrived;
	dial->connection = connection;
	dial->reply.kind = HTTP_KIND_BARE_RESPONSE;
	dial->peer = exchange->target;

	pinned = rules_find_pin(exchange->grant, &exchange->target, &known);
	if (pinned || (server.plan.upstream && read_literal(exchange->target.host, &known))) {
		consider(dial, (struct sockaddr *)&known, sizeof(known), pinned);
		if (!server.plan.upstream || dial->count == 0)
			return true;
		dial->count = 0;
	}
	if (server.plan.upstream)
		dial->peer = upstream_target();
	look_up(dial);
	return true;
}
