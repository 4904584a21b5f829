/*
 * Relays a WebSocket (RFC 6455) after its handshake, and counts its bytes. What the client sends is
 * not parsed. Nor is what the origin sends, unless the origin is given a secret.
 */
#include "netproxy/server/websocket.h"

#include <strings.h>

#include "netproxy/server/frames.h"
#include "netproxy/server/rewrite.h"

struct websocket {
	struct frames frames;
	bool origin_deaf; /* it takes no more, but may still have said why */
};

static bool
names_websocket(const struct http_message *message)
{
	return http_count(message, "Upgrade") == 1 &&
	       strcasecmp(http_find(message, "Upgrade"), "websocket") == 0;
}

bool
websocket_is_asked(const struct http_message *request)
{
	return names_websocket(request) && same(request->method, "GET") && request->complete &&
	       !request->legacy;
}

static bool
run_out(struct connection *connection)
{
	return connection_refuse(connection, 429, "bytes", "%s", error_text());
}

static bool
upload(struct connection *connection)
{
	struct websocket *websocket = connection->exchange.state;
	struct buffer *input = &connection->client.input;
	ssize_t status;
	size_t length;

	if (buffer_length(&connection->origin.output) > 0 && !connection_may_send(connection))
		return true;
	status = websocket->origin_deaf ? 0 : link_flush(&connection->origin);
	if (status == -EAGAIN)
		return false;
	websocket->origin_deaf |= status < 0;
	status = link_fill(&connection->client, false);
	if (status <= 0)
		return status != -EAGAIN && connection_finish(connection, true);
	length = buffer_length(input);
	if (!websocket->origin_deaf) {
		if (exchange_charge_bytes(&connection->exchange, length) < length)
			return run_out(connection);
		(void)buffer_add(&connection->origin.output, buffer_bytes(input), length);
	}
	buffer_drop(input, length);
	return true;
}

static bool
download(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct websocket *websocket = exchange->state;
	struct buffer *input = &connection->origin.input, *output = &connection->client.output;
	ssize_t status = link_flush(&connection->client);
	size_t granted;

	if (status < 0)
		return status != -EAGAIN && connection_abandon(connection, "client");
	status = link_fill(&connection->origin, false);
	if (status <= 0)
		return status != -EAGAIN && connection_finish(connection, true);
	granted = exchange_charge_bytes(exchange, buffer_length(input));
	status = exchange->scrubbed ? frames_scrub(&websocket->frames, &exchange->swap,
						   buffer_bytes(input), granted, output)
				    : buffer_add(output, buffer_bytes(input), granted);
	if (status < 0)
		return connection_fail(connection, 502, "malformed",
				       "%s sent a WebSocket frame that is compressed or malformed, "
				       "and so cannot be searched for a secret.",
				       exchange->target.host);
	buffer_drop(input, granted);
	return buffer_length(input) == 0 || run_out(connection);
}

static bool
pass_messages(struct connection *connection)
{
	const struct stage *passing = connection->stage;
	bool moved = upload(connection);

	return (connection->stage == passing && download(connection)) || moved;
}

bool
websocket_start(struct connection *connection)
{
	static const struct stage passing = { .step = pass_messages };
	struct exchange *exchange = &connection->exchange;
	const struct http_message *response = &exchange->response;

	if (!names_websocket(response) || http_find(response, "Sec-WebSocket-Extensions"))
		return connection_refuse(connection, 502, "upgrade",
					 "%s switched to something other than plain WebSocket. Ask "
					 "a human to list it under `tunnel`.",
					 exchange->target.host);
	if (exchange_charge_bytes(exchange, response->head_size) < response->head_size)
		return run_out(connection);
	if (rewrite_response_head(exchange, &connection->client.output) < 0)
		return connection_fail(connection, 502, "size",
				       "the handshake is too large once its secrets are swapped.");
	exchange->status = response->status;
	exchange->responding = true;
	exchange_set_state(exchange, arena_alloc(&exchange->arena, sizeof(struct websocket)), NULL);
	return connection_enter(connection, &passing);
}
