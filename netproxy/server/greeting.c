/*
 * Finds out what a client wants, and starts the handler for it.
 *
 *   proxy port ─► head ── CONNECT ─► hello ◄─ TLS port
 *                 │ ▲                 │ │
 *                 │ └── handshake ◄───┘ └─► tunnel.c
 *                 └─► call.c, inspect.c, tcp.c ◄─ a port of `tcp`
 *
 * Clients hide the body of a refused CONNECT, so every well-formed one is accepted, and a refusal
 * is told inside TLS.
 */
#include "netproxy/server/greeting.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "netproxy/server/handlers.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/server/origin.h"
#include "netproxy/tls/tls.h"

#define HELLO_MAX (32 << 10)

static const struct stage delivering, reading_hello;

static bool
accept_connect(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const char *authority = exchange->request.target;
	struct ruling ruling;

	if (connection->client.tls)
		return connection_refuse(connection, 400, "malformed",
					 "a CONNECT inside TLS is not passed on. Send it to the "
					 "proxy in HTTPS_PROXY.");
	if (target_parse(authority, strlen(authority), PLAN_HTTPS_PORT, &exchange->target) < 0) {
		exchange->target = (struct target){ 0 };
		exchange->path = authority;
		return connection_refuse(connection, 400, "malformed", "%s", error_text());
	}
	if (buffer_length(&connection->client.input) > 0)
		return connection_refuse(connection, 400, "malformed",
					 "a CONNECT cannot be pipelined. "
					 "Send it on a connection of its own.");
	connection->target = exchange->target;
	connection->logged = false;
	exchange->method = NULL;
	exchange_finish(exchange);
	link_close(&connection->origin);
	(void)buffer_printf(&connection->client.output, "HTTP/1.1 200 OK\r\n\r\n");
	rules_judge_tcp(&server.plan, &connection->target, &ruling);
	return ruling.grant ? tcp_start(connection) : connection_enter(connection, &reading_hello);
}

static bool
refuse_unreadable(struct connection *connection, int code)
{
	struct exchange *exchange = &connection->exchange;
	unsigned status = code == -EMSGSIZE ? 431 : code == -ENAMETOOLONG ? 414 : 400;

	exchange->method = exchange->request.method ? exchange->request.method : "";
	exchange->path = exchange->request.target;
	if (starts_with(buffer_bytes(&connection->client.input), "PRI * HTTP/2"))
		return connection_refuse(
			connection, 400, "upgrade",
			"HTTP/2, which gRPC needs, cannot be inspected. Use HTTP/1.1, "
			"or ask a human to list the host under `tunnel`.");
	return connection_refuse(connection, status, "malformed",
				 "the request is refused, because %s. Send plain HTTP/1.1.",
				 error_text());
}

static bool
tell_refusal(struct connection *connection)
{
	const char *method = connection->exchange.request.method;

	connection_write_refusal(&connection->client.output, connection->refusal_status,
				 connection->refusal, method && same(method, "HEAD"), true);
	return connection_finish(connection, true);
}

static bool
read_head(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct link *client = &connection->client;
	ssize_t status = link_fill(client, true);

	origin_watch_idle(connection);
	if (status == -EAGAIN)
		return false;
	if (status <= 0 || exchanges_are_closed())
		return connection_close(connection);

	status = http_read(&exchange->request, &client->input, NULL);
	if (status == 0 && !exchange->request.has_head)
		return true;
	if (connection->refusal)
		return tell_refusal(connection);
	connection->resume = &delivering;
	connection->logged = true;
	exchange->target = connection->target;
	if (status < 0)
		return refuse_unreadable(connection, (int)status);
	exchange->method = exchange->request.method;
	narrowing_update();
	if (same(exchange->method, "CONNECT"))
		return accept_connect(connection);
	return call_is_meant(connection) ? call_start(connection) : inspect_start(connection);
}

static const struct stage reading_head = { .step = read_head, .timeout_ms = 60 * SECONDS };

/* The wait for the next request starts once the last response has been taken. */
static bool
deliver(struct connection *connection)
{
	int status = link_flush(&connection->client);

	origin_watch_idle(connection);
	if (status == -EAGAIN)
		return false;
	return status < 0 ? connection_close(connection)
			  : connection_enter(connection, &reading_head);
}

static const struct stage delivering = { .step = deliver };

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

/* A client that leaves before its request is logged too, if it asked for a forbidden host. */
static void
log_unheard(struct connection *connection)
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
		return connection_refuse(connection, 403, ruling.reason, "%s", ruling.message);
	return connection_refuse(connection, 403, reason, "%s", message);
}

static bool
handshake(struct connection *connection)
{
	int status = link_handshake(&connection->client);
	struct ruling ruling;

	if (status == -EAGAIN)
		return false;
	if (status == 0)
		return connection_enter(connection, &reading_head);
	if (status != -ECONNRESET && status != -EPIPE && !connection->logged &&
	    !is_off_the_list(&connection->target, &ruling))
		exchange_deny(begin_exchange(connection), "tls", error_text());
	return connection_close(connection);
}

static bool
accept_tls(struct connection *connection)
{
	static const struct stage handshaking = { .step = handshake, .timeout_ms = 30 * SECONDS };
	struct link *client = &connection->client;

	if (tls_accept(server.tls, client->fd, connection->target.host, &client->tls) < 0)
		return refuse_in_clear(connection, "tls", error_text());
	return connection_enter(connection, &handshaking);
}

static bool
route(struct connection *connection, const struct tls_hello *hello)
{
	static const struct stage accepting_tls = { .step = accept_tls };
	struct target *target = &connection->target, named = { 0 };
	bool has_name = target_parse(hello->name, strlen(hello->name), target->port, &named) == 0 &&
			!strchr(hello->name, ':');
	const struct plan_egress *tunnel;

	if (!target->host[0] && !has_name)
		return refuse_in_clear(connection, "sni",
				       "a TLS connection named no host in its SNI. Connect by "
				       "name, or through the proxy in HTTPS_PROXY.");
	if (!target->host[0])
		*target = named;
	connection->resume = &accepting_tls; /* to tell why a tunnel is refused */
	tunnel = rules_find_tunnel(&server.plan, target);
	/* An SNI cannot hold an address. */
	if ((hello->name[0] || (tunnel && !target_is_address(target))) &&
	    !(has_name && same(named.host, target->host))) {
		begin_exchange(connection)->tunnel = true;
		return connection_refuse(connection, 403, "sni",
					 "the connection is to %s, but its SNI names %s. "
					 "They must agree.",
					 target->host, hello->name[0] ? hello->name : "no host");
	}
	if (tunnel) {
		begin_exchange(connection)->grant = tunnel;
		return tunnel_start(connection);
	}
	if (!hello->only_http2)
		return accept_tls(connection);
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

static bool
read_hello(struct connection *connection)
{
	static char bytes[HELLO_MAX];
	struct tls_hello hello = { 0 };
	ssize_t got = link_flush(&connection->client);
	int status;

	if (got == 0)
		got = link_peek(&connection->client, bytes, sizeof(bytes));
	if (got == -EAGAIN)
		return false;
	if (got <= 0 || exchanges_are_closed())
		return connection_close(connection);
	status = tls_read_hello(bytes, got, &hello);
	if (status == -EAGAIN && has_hung_up(connection->client.fd))
		return connection_close(connection);
	/* The socket stays readable while it holds a part, so it cannot announce the rest. */
	if (status == -EAGAIN && got < HELLO_MAX)
		return connection_retry_soon(connection);
	if (status < 0)
		return refuse_in_clear(connection, "scheme",
				       "the connection did not start with TLS, and the way out is "
				       "HTTPS only. Use an https:// URL.");
	narrowing_update();
	return route(connection, &hello);
}

static const struct stage reading_hello = { .step = read_hello, .timeout_ms = 30 * SECONDS };

static void
turn_away(int fd, bool speaks_http)
{
	AUTO_BUFFER struct buffer answer = { .limit = LINK_READ_SIZE };
	struct exchange exchange = { .method = "", .status = 503 };
	char message[128];

	snprintf(message, sizeof(message),
		 "the sandbox has %d connections open, which is the limit. Close some.",
		 SERVER_CONNECTIONS_MAX);
	exchange_deny(&exchange, "connections", message);
	exchange_finish(&exchange);
	connection_write_refusal(&answer, 503, message, false, true);
	if (speaks_http)
		(void)buffer_write(&answer, fd);
	close(fd);
}

/* The port of a listener is known before the host, unless it is for `tcp`. */
static void
greet(struct connection *connection, const struct plan_port *port)
{
	struct target *target = &connection->target;

	target->port = port ? port->port : 0;
	if (port && port->plain) {
		text_copy(target->host, sizeof(target->host), port->name);
		tcp_start(connection);
	} else {
		connection_enter(connection, port ? &reading_hello : &reading_head);
	}
}

void
greeting_accept(int fd, const struct plan_port *port)
{
	struct connection *connection;

	if (connections_count() >= SERVER_CONNECTIONS_MAX) {
		turn_away(fd, !port);
	} else if ((connection = connection_open(fd))) {
		connection->on_close = log_unheard;
		greet(connection, port);
		connection_advance(connection);
	}
}
