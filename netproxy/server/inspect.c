/*
 * Inspected HTTP. It decides on a request's head: is it clear, allowed, paid for and approved? Then
 * it streams the body out and the response back, both at once. A side is read only while all that
 * came from it has been written, so a connection holds about one TLS record each way.
 */
#include <strings.h>

#include "netproxy/server/approval.h"
#include "netproxy/server/handlers.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/server/origin.h"
#include "netproxy/server/rewrite.h"
#include "netproxy/server/websocket.h"

#define SCHEME "https://"

struct relay {
	bool reused;      /* the origin's connection has served an earlier request */
	bool origin_deaf; /* it takes no more of the request */
};

static const struct stage relaying;
static struct buffer content = { .limit = LINK_READ_SIZE };

static size_t
trailers_size(const struct http_message *message)
{
	size_t size = 0;

	FOR_EACH_IN(field, message->trailers)
		size += strlen(field->name) + strlen(": \r\n") + strlen(field->value);
	return size;
}

/* Passes on as much of `body` as is paid for. -EDQUOT if that is not all. */
static int
forward(struct exchange *exchange, const struct http_message *message, const struct buffer *body,
	struct buffer *out)
{
	size_t length = buffer_length(body);
	size_t wanted = length + (message->complete ? trailers_size(message) : 0);
	size_t granted = exchange_charge_bytes(exchange, wanted);
	bool last = message->complete && granted == wanted;

	TRY((message == &exchange->request ? rewrite_request_body : rewrite_response_body)(
		exchange, buffer_bytes(body), MIN(length, granted), last, out));
	return granted < wanted ? -EDQUOT : 0;
}

static bool
fail_to_forward(struct connection *connection, int status)
{
	if (status == -EDQUOT)
		return connection_refuse(connection, 429, "bytes", "%s", error_text());
	return connection_fail(connection, 502, "size",
			       "a message is too large once its secrets are swapped. Send less.");
}

/* Not 416, which curl and wget take to mean that a download is already complete. */
static bool
refuse_range(struct connection *connection)
{
	return connection_refuse(
		connection, 403, "range",
		"%s is given a secret, and a part of a response cannot be searched "
		"for it. Ask for the whole, without a Range header.",
		connection->exchange.target.host);
}

static bool
start_relay(struct connection *connection, bool reused)
{
	struct exchange *exchange = &connection->exchange;
	struct relay *relay = arena_alloc(&exchange->arena, sizeof(*relay));
	int status = rewrite_request_head(exchange, &connection->origin.output);

	if (status == 0)
		status = forward(exchange, &exchange->request, &exchange->read_ahead,
				 &connection->origin.output);
	buffer_free(&exchange->read_ahead);
	relay->reused = reused;
	exchange_set_state(exchange, relay, NULL);
	exchange->response.kind =
		same(exchange->method, "HEAD") ? HTTP_KIND_BARE_RESPONSE : HTTP_KIND_RESPONSE;
	return status < 0 ? fail_to_forward(connection, status)
			  : connection_enter(connection, &relaying);
}

static bool
on_dialled(struct connection *connection)
{
	return start_relay(connection, false);
}

static bool
reach_origin(struct connection *connection)
{
	return origin_reuse(connection) ? start_relay(connection, true)
					: origin_dial(connection, on_dialled);
}

static bool
upload(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct relay *relay = exchange->state;
	ssize_t status;

	if (buffer_length(&connection->origin.output) > 0 && !connection_may_send(connection))
		return true;
	status = relay->origin_deaf ? 0 : link_flush(&connection->origin);
	/* An origin that stops listening may still have an answer for us. */
	if (status < 0 && status != -EAGAIN)
		relay->origin_deaf = true;
	if (exchange->request.complete)
		return !exchange->response.complete && connection_watch_client(connection);
	if (relay->origin_deaf)
		return link_discard(&connection->client);
	if (status < 0)
		return false;

	status = link_fill(&connection->client, false);
	if (status <= 0)
		return status != -EAGAIN && connection_abandon(connection, "client");
	buffer_drop(&content, SIZE_MAX);
	if (http_read(&exchange->request, &connection->client.input, &content) < 0)
		return connection_refuse(connection, 400, "malformed",
					 "the request's body is refused, because %s.",
					 error_text());
	status = forward(exchange, &exchange->request, &content, &connection->origin.output);
	return status == 0 || fail_to_forward(connection, (int)status);
}

static bool
is_encoded(const struct http_message *response)
{
	const char *coding = http_find(response, "Content-Encoding");

	return coding && (http_count(response, "Content-Encoding") > 1 ||
			  (*coding && strcasecmp(coding, "identity") != 0));
}

static enum http_framing
choose_framing(const struct exchange *exchange)
{
	const struct http_message *response = &exchange->response;

	/* Scrubbing changes the length, and only chunks can show that a stream was cut off. */
	if (response->complete || (response->framing == HTTP_BY_LENGTH && !exchange->scrubbed))
		return response->framing;
	return exchange->request.legacy ? HTTP_BY_CLOSE : HTTP_BY_CHUNKS;
}

static bool
pass_head(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct http_message *response = &exchange->response;
	struct relay *relay = exchange->state;
	bool interim = response->status < 200;
	int status = 0;

	if (response->status == 101 && exchange->websocket)
		return websocket_start(connection);
	if (response->status == 101)
		return connection_refuse(connection, 502, "upgrade",
					 "%s switched protocols, which cannot be inspected. Ask a "
					 "human to list it under `tunnel`.",
					 exchange->target.host);
	/* Some clients would take the whole for the part that they asked for. */
	if (response->status / 100 == 2 && same(exchange->method, "GET") &&
	    rewrite_loses_range(exchange))
		return refuse_range(connection);
	if (exchange->scrubbed && !response->complete &&
	    (is_encoded(response) || response->status == 206))
		return connection_refuse(connection, 502, "encoding",
					 "%s sent a compressed, encoded or partial response, which "
					 "cannot be searched for a secret. Ask it for a plain one.",
					 exchange->target.host);
	if (exchange_charge_bytes(exchange, response->head_size) < response->head_size)
		return fail_to_forward(connection, -EDQUOT);

	relay->reused = false;
	exchange->framing = choose_framing(exchange);
	exchange->last = !interim && !(exchange->request.complete && exchange->request.persistent);
	if (!interim || !exchange->request.legacy)
		status = rewrite_response_head(exchange, &connection->client.output);
	if (status < 0)
		return fail_to_forward(connection, status);
	if (interim) {
		http_reset(response);
	} else {
		exchange->status = response->status;
		exchange->responding = true;
	}
	return true;
}

/* An origin may close an idle connection just as it is used again. */
static bool
can_repeat(const struct exchange *exchange)
{
	const struct relay *relay = exchange->state;

	return relay->reused && !exchange->response.reader &&
	       exchange->request.framing == HTTP_NO_BODY &&
	       (same(exchange->method, "GET") || same(exchange->method, "HEAD"));
}

static bool
origin_ended(struct connection *connection, bool orderly)
{
	struct exchange *exchange = &connection->exchange;
	int status;

	if (can_repeat(exchange))
		return origin_dial(connection, on_dialled);
	if (!orderly || !exchange->responding || exchange->response.framing != HTTP_BY_CLOSE)
		return connection_fail(connection, 502, "truncated",
				       "%s closed the connection before its response was complete. "
				       "Try again.",
				       exchange->target.host);
	exchange->response.complete = true;
	status = forward(exchange, &exchange->response, &content, &connection->client.output);
	return status == 0 || fail_to_forward(connection, status);
}

static bool
finish(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const struct relay *relay = exchange->state;

	if (!exchange->response.persistent || relay->origin_deaf ||
	    buffer_length(&connection->origin.output) > 0)
		link_close(&connection->origin);
	return connection_finish(connection, exchange->last);
}

static bool
download(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct http_message *response = &exchange->response;
	ssize_t status = link_flush(&connection->client);

	if (status < 0)
		return status != -EAGAIN && connection_abandon(connection, "client");
	status = link_fill(&connection->origin, false);
	buffer_drop(&content, SIZE_MAX);
	if (status <= 0)
		return status != -EAGAIN && origin_ended(connection, status == 0);
	if (!exchange->responding && !connection_note_reply(connection))
		return true;

	/* What came with the head goes out with it, in one record. */
	while (buffer_length(&connection->origin.input) > 0 && !response->complete) {
		if (http_read(response, &connection->origin.input, &content) < 0)
			return connection_fail(connection, 502, "malformed",
					       "the response of %s is refused, because %s.",
					       exchange->target.host, error_text());
		if (exchange->responding)
			status = forward(exchange, response, &content, &connection->client.output);
		else if (response->has_head)
			pass_head(connection);
		if (status < 0)
			return fail_to_forward(connection, (int)status);
		if (connection->stage != &relaying)
			break;
	}
	return true;
}

static bool
relay_step(struct connection *connection)
{
	bool moved = upload(connection);

	if (connection->stage == &relaying)
		moved |= download(connection);
	/* The line is logged before the last bytes leave, so a client that has them can find it. */
	if (connection->stage == &relaying && connection->exchange.response.complete)
		return finish(connection);
	return moved;
}

static const struct stage relaying = { .step = relay_step };

/* gRPC-Web is ordinary HTTP, and passes. */
static bool
needs_tunnel(const struct exchange *exchange)
{
	const struct http_message *request = &exchange->request;
	const char *type = http_find(request, "Content-Type");

	return (http_find(request, "Upgrade") && !exchange->websocket) ||
	       (type && strncasecmp(type, "application/grpc", strlen("application/grpc")) == 0 &&
		type[strlen("application/grpc")] != '-');
}

/* Of the grants that permit a handshake, only one with `websocket` lets it upgrade. */
static void
choose_websocket_grant(struct exchange *exchange)
{
	struct sandbox_plan plan = server.plan;
	const struct plan_egress *all = server.plan.egress.items;
	struct plan_egress *some = arena_alloc(&exchange->arena, plan.egress.count * sizeof(*some));
	struct ruling ruling;

	for (size_t i = 0; i < plan.egress.count; i++)
		some[i] = all[i].websocket ? all[i] : (struct plan_egress){ 0 };
	plan.egress.items = some;
	rules_judge(&plan, &exchange->target, exchange->method, exchange->path, &ruling);
	if (ruling.grant)
		exchange->grant = &all[ruling.grant - some];
	exchange->websocket = exchange->grant->websocket;
}

static bool
refuse_upgrade(struct connection *connection)
{
	const struct exchange *exchange = &connection->exchange;

	if (!websocket_is_asked(&exchange->request) || exchange->websocket)
		return connection_refuse(
			connection, 403, "upgrade",
			"gRPC, and upgrades other than WebSocket, cannot be inspected. "
			"Ask a human to list %s under `tunnel`.",
			exchange->target.host);
	if (!exchange->grant->grant)
		return connection_refuse(
			connection, 403, "upgrade",
			"--allow permits no WebSocket. Ask a human for a grant with "
			"`allow = %s` and `websocket = yes`.",
			target_text(&exchange->target).text);
	return connection_refuse(
		connection, 403, "upgrade",
		"WebSocket is not allowed for %s. Ask a human to add `websocket = yes` "
		"to [grant %s], or to list the host under `tunnel`.",
		exchange->target.host, exchange->grant->grant);
}

static bool
judge(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct ruling ruling;

	rules_judge(&server.plan, &exchange->target, exchange->method, exchange->path, &ruling);
	exchange->grant = ruling.grant;
	if (exchange->grant && websocket_is_asked(&exchange->request))
		choose_websocket_grant(exchange);
	rewrite_find_secrets(exchange);
	if (!ruling.grant)
		return connection_refuse(connection, 403, ruling.reason, "%s", ruling.message);
	if (exchange->grant->methods.count > 0 && rewrite_overrides_method(&exchange->request))
		return connection_refuse(
			connection, 403, "method",
			"a header that overrides the method is not allowed for %s. "
			"Send the method itself, or ask a human.",
			exchange->target.host);
	if (needs_tunnel(exchange))
		return refuse_upgrade(connection);
	/* A GET may yet be redirected to a host that can be asked for a part. */
	if (rewrite_loses_range(exchange) && !same(exchange->method, "GET") &&
	    !same(exchange->method, "HEAD"))
		return refuse_range(connection);
	/* Nobody could be shown what a WebSocket is going to carry. */
	exchange->must_ask = narrowing_needs_approval() && !exchange->websocket;
	if (!connection_may_send(connection) ||
	    !connection_charge(connection, exchange->request.head_size))
		return true;
	return approval_seek(connection, narrowing_reason_to_ask(&exchange->arena), reach_origin);
}

/* Takes the target and the path from what follows a URL's "://". */
static int
split_url(struct exchange *exchange, const char *rest, uint16_t default_port)
{
	size_t length = strcspn(rest, "/?");

	TRY(target_parse(rest, length, default_port, &exchange->target));
	exchange->path = arena_printf(&exchange->arena, "%s%s", rest[length] == '/' ? "" : "/",
				      rest + length);
	return 0;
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
		return connection_refuse(connection, 400, "malformed",
					 "the request must have exactly one Host header.");
	if (host && target_parse(host, strlen(host), expected->port, &named) < 0)
		return connection_refuse(connection, 400, "malformed", "%s", error_text());
	if (target_equal(&named, expected))
		named = exchange->target;
	if (target_equal(&named, expected))
		return judge(connection);
	rewrite_find_secrets(exchange);
	return connection_refuse(connection, 403, "mismatch",
				 "the connection is to %s:%u, but the request names %s:%u. "
				 "They must agree.",
				 expected->host, expected->port, named.host, named.port);
}

bool
inspect_start(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const char *url = exchange->path = exchange->request.target;
	const char *after_scheme = url[0] == '/' ? NULL : strstr(url, "://");

	if (after_scheme && strncasecmp(url, SCHEME, strlen(SCHEME)) != 0) {
		(void)split_url(exchange, after_scheme + strlen("://"), 80);
		rewrite_find_secrets(exchange);
		return connection_refuse(
			connection, 403, "scheme",
			"the way out is HTTPS only. "
			"If that host is allowed, use https://%s/ instead. Otherwise "
			"ask a human to add it to a grant's `allow`, or for plain "
			"HTTP to its `tcp`.",
			exchange->target.host);
	}
	if (after_scheme && split_url(exchange, url + strlen(SCHEME), PLAN_HTTPS_PORT) < 0)
		return connection_refuse(connection, 400, "malformed", "%s", error_text());
	if (!after_scheme && (url[0] != '/' || !connection->client.tls))
		return connection_refuse(
			connection, 400, "malformed",
			"the request does not say where it is going. Send the proxy "
			"a CONNECT or a whole https:// URL.");
	return check_host(connection);
}
