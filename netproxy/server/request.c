/* Reads a request's head, and decides: is it clear, allowed, paid for and approved? */
#include <strings.h>

#include "netproxy/server/connection.h"

#define SCHEME "https://"

/* A client may shut its socket for writing and still read. One that ends TLS has given up. */
bool
request_client_left(struct connection *connection)
{
	struct link *client = &connection->client;

	if (connection->exchange.tunnel)
		return false;
	if (!connection->half_closed) {
		ssize_t got = link_fill(client, true);

		if (got > 0 || got == -EAGAIN)
			return false;
		connection->half_closed = got == (client->tls ? -ECONNRESET : 0);
		if (!connection->half_closed || link_probe(client) < 0)
			return true;
	}
	return link_is_hung_up(client);
}

static bool
on_approval(struct connection *connection, const json_t *answer)
{
	const struct exchange *exchange = &connection->exchange;
	const char *reason = json_string_value(json_object_get(answer, "reason"));

	if (json_is_true(json_object_get(answer, "allow")))
		return origin_reach(connection);
	if (!reason || !*reason)
		reason = answer ? "no reason was given" : "no answer came in time";
	return exchange_refuse(connection, 403, "approve",
			       "%s to %s needs approval, and did not get it (%s). Ask a human.",
			       exchange->method, exchange->target.host, reason);
}

static bool
seek_approval(struct connection *connection)
{
	const struct exchange *exchange = &connection->exchange;
	AUTO_JSON json_t *question = must(json_pack(
		"{ss ss si so so}", "method", exchange->method, "host", exchange->target.host,
		"port", exchange->target.port, "path", json_from_text(exchange->path), "grant",
		json_from_text(exchange->grant->grant)));

	return owner_ask(connection, "approve", question, on_approval);
}

/* gRPC-Web is ordinary HTTP, and passes. */
static bool
needs_tunnel(const struct http_message *request)
{
	const char *type = http_find(request, "Content-Type");

	return http_find(request, "Upgrade") ||
	       (type && strncasecmp(type, "application/grpc", strlen("application/grpc")) == 0 &&
		type[strlen("application/grpc")] != '-');
}

static bool
judge(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	size_t size = exchange->request.head_size;
	struct ruling ruling;

	rules_judge(&server.plan, &exchange->target, exchange->method, exchange->path, &ruling);
	exchange->grant = ruling.grant;
	rewrite_find_secrets(exchange);
	if (!ruling.grant)
		return exchange_refuse(connection, 403, ruling.reason, "%s", ruling.message);
	if (ruling.grant->methods.count > 0 && rewrite_overrides_method(&exchange->request))
		return exchange_refuse(connection, 403, "method",
				       "a header that overrides the method is not allowed for %s. "
				       "Send the method itself, or ask a human.",
				       exchange->target.host);
	if (needs_tunnel(&exchange->request))
		return exchange_refuse(connection, 403, "upgrade",
				       "WebSocket, gRPC and other upgrades cannot be inspected. "
				       "Ask a human to list %s under `tunnel`.",
				       exchange->target.host);
	/* A GET may yet be redirected to a host that can be asked for a part. */
	if (rewrite_loses_range(exchange) && !same(exchange->method, "GET") &&
	    !same(exchange->method, "HEAD"))
		return exchange_refuse_range(connection);
	if (exchange_charge_request(exchange) < 0 || exchange_charge_bytes(exchange, size) < size)
		return exchange_over_budget(connection);
	return ruling.grant->approve ? seek_approval(connection) : origin_reach(connection);
}

/* Takes the target and the path from what follows a URL's "://". */
static int
split_url(struct exchange *exchange, const char *rest, uint16_t default_port)
{
	size_t length = strcspn(rest, "/?");
	struct target target;

	TRY(target_parse(rest, length, default_port, &target));
	exchange->target = target;
	exchange->path = arena_printf(&exchange->arena, "%s%s", rest[length] == '/' ? "" : "/",
				      rest + length);
	return 0;
}

static bool
same_target(const struct target *a, const struct target *b)
{
	return same(a->host, b->host) && a->port == b->port;
}

static bool
check_host(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const struct target *expected =
		connection->client.tls ? &connection->target : &exchange->target;
	const char *host = http_find(&exchange->request, "Host");
	struct target named = exchange->target;

	if (http_count(&exchange->request, "Host") > 1 || (!host && !exchange->request.legacy))
		return exchange_refuse(connection, 400, "malformed",
				       "the request must have exactly one Host header.");
	if (host && target_parse(host, strlen(host), expected->port, &named) < 0)
		return exchange_refuse(connection, 400, "malformed", "%s", error_text());
	if (same_target(&named, expected))
		named = exchange->target;
	if (same_target(&named, expected))
		return judge(connection);
	rewrite_find_secrets(exchange);
	return exchange_refuse(connection, 403, "mismatch",
			       "the connection is to %s:%u, but the request names %s:%u. "
			       "They must agree.",
			       expected->host, expected->port, named.host, named.port);
}

static bool
find_target(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const char *url = exchange->path = exchange->request.target;
	const char *after_scheme = url[0] == '/' ? NULL : strstr(url, "://");

	if (after_scheme && strncasecmp(url, SCHEME, strlen(SCHEME)) != 0) {
		(void)split_url(exchange, after_scheme + strlen("://"), 80);
		rewrite_find_secrets(exchange);
		return exchange_refuse(connection, 403, "scheme",
				       "the way out is HTTPS only. "
				       "Use https://%s/ instead, or ask a human.",
				       exchange->target.host);
	}
	if (after_scheme && split_url(exchange, url + strlen(SCHEME), 443) < 0)
		return exchange_refuse(connection, 400, "malformed", "%s", error_text());
	if (!after_scheme && (url[0] != '/' || !connection->client.tls))
		return exchange_refuse(connection, 400, "malformed",
				       "the request does not say where it is going. Send the proxy "
				       "a CONNECT or a whole https:// URL.");
	return check_host(connection);
}

static bool
refuse_unreadable(struct connection *connection, int code)
{
	struct exchange *exchange = &connection->exchange;
	unsigned status = code == -EMSGSIZE ? 431 : code == -ENAMETOOLONG ? 414 : 400;

	exchange->method = exchange->request.method ? exchange->request.method : "";
	exchange->path = exchange->request.target;
	if (starts_with(buffer_bytes(&connection->client.input), "PRI * HTTP/2"))
		return exchange_refuse(
			connection, 400, "upgrade",
			"HTTP/2, which gRPC needs, cannot be inspected. Use HTTP/1.1, "
			"or ask a human to list the host under `tunnel`.");
	return exchange_refuse(connection, status, "malformed",
			       "the request is refused, because %s. Send plain HTTP/1.1.",
			       error_text());
}

static bool
tell_refusal(struct connection *connection)
{
	const char *method = connection->exchange.request.method;

	exchange_write_answer(&connection->client.output, connection->refusal_status,
			      connection->refusal, method && same(method, "HEAD"), true);
	return connection_enter(connection, STAGE_FAREWELL);
}

static bool
read_head(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct link *client = &connection->client;
	bool delivering = buffer_length(&client->output) > 0;
	ssize_t status = link_flush(client);

	if (delivering && status == 0)
		connection_enter(connection, STAGE_REQUEST);
	origin_watch_idle(connection);
	if (status == 0)
		status = link_fill(client, true);
	if (status == -EAGAIN)
		return false;
	if (status <= 0 || server.denials == SERVER_DENIALS_MAX)
		return connection_enter(connection, STAGE_CLOSED);

	status = http_read(&exchange->request, &client->input, NULL);
	if (status == 0 && !exchange->request.has_head)
		return true;
	if (connection->refusal)
		return tell_refusal(connection);
	connection->logged = true;
	exchange->target = connection->target;
	if (status < 0)
		return refuse_unreadable(connection, (int)status);
	exchange->method = exchange->request.method;
	if (same(exchange->method, "CONNECT"))
		return greeting_connect(connection);
	return call_is_meant(connection) ? call_start(connection) : find_target(connection);
}

bool
request_read(struct connection *connection)
{
	return connection->exchange.call.name ? call_read(connection) : read_head(connection);
}
