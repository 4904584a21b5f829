/*
 * From a CONNECT or a ClientHello to TLS or a tunnel. Clients hide the body of a refused CONNECT,
 * so every well-formed one is accepted, and a refusal is told inside TLS.
 */
#include <poll.h>

#include "netproxy/server/connection.h"
#include "netproxy/tls/tls.h"

#define HELLO_MAX (32 << 10)

bool
greeting_connect(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const char *authority = exchange->request.target;

	if (connection->client.tls)
		return exchange_refuse(connection, 400, "malformed",
				       "a CONNECT inside TLS is not passed on. Send it to the "
				       "proxy in HTTPS_PROXY.");
	if (target_parse(authority, strlen(authority), 443, &exchange->target) < 0) {
		exchange->target = (struct target){ 0 };
		exchange->path = authority;
		return exchange_refuse(connection, 400, "malformed", "%s", error_text());
	}
	if (buffer_length(&connection->client.input) > 0)
		return exchange_refuse(connection, 400, "malformed",
				       "a CONNECT cannot be pipelined. "
				       "Send it on a connection of its own.");
	connection->target = exchange->target;
	connection->logged = false;
	exchange->method = NULL;
	exchange_finish(exchange);
	origin_close(connection);
	(void)buffer_printf(&connection->client.output, "HTTP/1.1 200 OK\r\n\r\n");
	return connection_enter(connection, STAGE_HELLO);
}

/* Makes the connection itself the thing that is logged. */
static struct exchange *
begin_exchange(struct connection *connection)
{
	connection->exchange.method = "CONNECT";
	connection->exchange.target = connection->target;
	connection->logged = true;
	return &connection->exchange;
}

/* Whether no request to the target could pass, whatever its method and path. */
static bool
is_off_the_list(const struct target *target, struct ruling *ruling)
{
	if (!target->host[0] || rules_find_tunnel(&server.plan, target))
		return false;
	rules_judge(&server.plan, target, "GET", "/", ruling);
	return !ruling->grant && !same(ruling->reason, "path") && !same(ruling->reason, "method");
}

void
greeting_log_unheard(struct connection *connection)
{
	struct ruling ruling;

	if (!connection->logged && is_off_the_list(&connection->target, &ruling)) {
		exchange_deny(begin_exchange(connection), ruling.reason, ruling.message);
		connection->exchange.status = 403;
	}
}

/* For a client with which no TLS can be had. */
static bool
refuse_in_clear(struct connection *connection, const char *reason, const char *message)
{
	struct ruling ruling;

	begin_exchange(connection);
	if (is_off_the_list(&connection->target, &ruling))
		return exchange_refuse(connection, 403, ruling.reason, "%s", ruling.message);
	return exchange_refuse(connection, 403, reason, "%s", message);
}

bool
greeting_accept_tls(struct connection *connection)
{
	struct link *client = &connection->client;

	if (tls_accept(server.tls, client->fd, connection->target.host, &client->tls) < 0)
		return refuse_in_clear(connection, "tls", error_text());
	return connection_enter(connection, STAGE_HANDSHAKE);
}

bool
greeting_handshake(struct connection *connection)
{
	int status = link_handshake(&connection->client);
	struct ruling ruling;

	if (status == -EAGAIN)
		return false;
	if (status == 0)
		return connection_enter(connection, STAGE_REQUEST);
	if (status != -ECONNRESET && status != -EPIPE && !connection->logged &&
	    !is_off_the_list(&connection->target, &ruling))
		exchange_deny(begin_exchange(connection), "tls", error_text());
	return connection_enter(connection, STAGE_CLOSED);
}

static bool
open_tunnel(struct connection *connection, const struct plan_egress *grant)
{
	struct exchange *exchange = begin_exchange(connection);

	exchange->tunnel = true;
	exchange->grant = grant;
	if (exchange_charge_request(exchange) < 0)
		return exchange_over_budget(connection);
	return origin_reach(connection);
}

/* An SNI cannot hold an address. */
static bool
is_address(const char *host)
{
	return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){ 0 }) == 1;
}

static bool
route(struct connection *connection, const struct tls_hello *hello)
{
	struct target *target = &connection->target, named = { 0 };
	bool has_name = target_parse(hello->name, strlen(hello->name), 443, &named) == 0 &&
			!strchr(hello->name, ':');
	const struct plan_egress *tunnel;

	if (!target->host[0] && !has_name)
		return refuse_in_clear(connection, "sni",
				       "a TLS connection named no host in its SNI. Connect by "
				       "name, or through the proxy in HTTPS_PROXY.");
	if (!target->host[0])
		*target = named;
	tunnel = rules_find_tunnel(&server.plan, target);
	if ((hello->name[0] || (tunnel && !is_address(target->host))) &&
	    !(has_name && same(named.host, target->host))) {
		begin_exchange(connection)->tunnel = true;
		return exchange_refuse(connection, 403, "sni",
				       "the connection is to %s, but its SNI names %s. "
				       "They must agree.",
				       target->host, hello->name[0] ? hello->name : "no host");
	}
	if (tunnel)
		return open_tunnel(connection, tunnel);
	if (!hello->only_http2)
		return greeting_accept_tls(connection);
	error_record(-EPROTO,
		     "the client speaks only HTTP/2 to %s, as gRPC does, and that cannot be "
		     "inspected. Ask a human to list the host under `tunnel`.",
		     target->host);
	return refuse_in_clear(connection, "upgrade", error_text());
}

/* Peeking cannot see an end that lies behind unread bytes. */
static bool
has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}

bool
greeting_read_hello(struct connection *connection)
{
	static char bytes[HELLO_MAX];
	struct tls_hello hello = { 0 };
	ssize_t got = link_flush(&connection->client);
	int status;

	if (got == 0)
		got = link_peek(&connection->client, bytes, sizeof(bytes));
	if (got == -EAGAIN)
		return false;
	if (got <= 0 || server.denials == SERVER_DENIALS_MAX)
		return connection_enter(connection, STAGE_CLOSED);
	status = tls_read_hello(bytes, got, &hello);
	if (status == -EAGAIN && has_hung_up(connection->client.fd))
		return connection_enter(connection, STAGE_CLOSED);
	/* The socket stays readable while it holds a part, so it cannot announce the rest. */
	if (status == -EAGAIN && got < HELLO_MAX)
		return connection_retry_soon(connection);
	if (status < 0)
		return refuse_in_clear(connection, "scheme",
				       "the connection did not start with TLS, and the way out is "
				       "HTTPS only. Use an https:// URL.");
	return route(connection, &hello);
}
