/*
 * Streams a request's body out and its response back, both at once. A side is read only while all
 * that came from it has been written, so a connection holds about one TLS record each way.
 */
#include <strings.h>

#include "netproxy/server/connection.h"

static struct buffer content = { .limit = LINK_READ_SIZE };

static size_t
trailers_size(const struct http_message *message)
{
	size_t size = 0;

	FOR_EACH_IN(field, message->trailers)
		size += strlen(field->name) + strlen(": \r\n") + strlen(field->value);
	return size;
}

/* Passes on as much of `content` as is paid for. -EDQUOT if that is not all. */
static int
forward(struct exchange *exchange, const struct http_message *message, struct buffer *out)
{
	size_t length = buffer_length(&content);
	size_t wanted = length + (message->complete ? trailers_size(message) : 0);
	size_t granted = exchange_charge_bytes(exchange, wanted);
	bool last = message->complete && granted == wanted;

	TRY((message == &exchange->request ? rewrite_request_body : rewrite_response_body)(
		exchange, buffer_bytes(&content), MIN(length, granted), last, out));
	return granted < wanted ? -EDQUOT : 0;
}

static bool
fail_to_forward(struct connection *connection, int status)
{
	if (status == -EDQUOT)
		return exchange_refuse(connection, 429, "bytes", "%s", error_text());
	return exchange_fail(connection, 502, "size",
			     "a message is too large once its secrets are swapped. Send less.");
}

bool
relay_start(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	int status = rewrite_request_head(exchange, &connection->origin.output);

	connection_enter(connection, STAGE_RELAY);
	exchange->origin_deaf = false;
	exchange->response.kind =
		same(exchange->method, "HEAD") ? HTTP_KIND_BARE_RESPONSE : HTTP_KIND_RESPONSE;
	return status == 0 || fail_to_forward(connection, status);
}

static bool
upload(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	ssize_t status = exchange->origin_deaf ? 0 : link_flush(&connection->origin);

	/* An origin that stops listening may still have an answer for us. */
	if (status < 0 && status != -EAGAIN)
		exchange->origin_deaf = true;
	if (exchange->request.complete)
		return !exchange->response.complete && request_client_left(connection) &&
		       exchange_abandon(connection, "client");
	if (exchange->origin_deaf)
		return link_discard(&connection->client);
	if (status < 0)
		return false;

	status = link_fill(&connection->client, false);
	if (status <= 0)
		return status != -EAGAIN && exchange_abandon(connection, "client");
	buffer_drop(&content, SIZE_MAX);
	if (http_read(&exchange->request, &connection->client.input, &content) < 0)
		return exchange_refuse(connection, 400, "malformed",
				       "the request's body is refused, because %s.", error_text());
	status = forward(exchange, &exchange->request, &connection->origin.output);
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
	bool interim = response->status < 200;
	int status = 0;

	if (response->status == 101)
		return exchange_refuse(connection, 502, "upgrade",
				       "%s switched protocols, which cannot be inspected. Ask a "
				       "human to list it under `tunnel`.",
				       exchange->target.host);
	/* Some clients would take the whole for the part that they asked for. */
	if (response->status / 100 == 2 && same(exchange->method, "GET") &&
	    rewrite_loses_range(exchange))
		return exchange_refuse_range(connection);
	if (exchange->scrubbed && !response->complete &&
	    (is_encoded(response) || response->status == 206))
		return exchange_refuse(connection, 502, "encoding",
				       "%s sent a compressed, encoded or partial response, which "
				       "cannot be searched for a secret. Ask it for a plain one.",
				       exchange->target.host);
	if (exchange_charge_bytes(exchange, response->head_size) < response->head_size)
		return fail_to_forward(connection, -EDQUOT);

	exchange->reused = false;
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
	return exchange->reused && !exchange->response.reader &&
	       exchange->request.framing == HTTP_NO_BODY &&
	       (same(exchange->method, "GET") || same(exchange->method, "HEAD"));
}

static bool
origin_ended(struct connection *connection, bool orderly)
{
	struct exchange *exchange = &connection->exchange;
	int status;

	if (can_repeat(exchange)) {
		origin_close(connection);
		return origin_reach(connection);
	}
	if (!orderly || !exchange->responding || exchange->response.framing != HTTP_BY_CLOSE)
		return exchange_fail(connection, 502, "truncated",
				     "%s closed the connection before its response was complete. "
				     "Try again.",
				     exchange->target.host);
	exchange->response.complete = true;
	status = forward(exchange, &exchange->response, &connection->client.output);
	return status == 0 || fail_to_forward(connection, status);
}

static bool
finish(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	bool last = exchange->last;

	if (!exchange->response.persistent || exchange->origin_deaf ||
	    buffer_length(&connection->origin.output) > 0)
		origin_close(connection);
	exchange_finish(exchange);
	return connection_enter(connection, last ? STAGE_FAREWELL : STAGE_REQUEST);
}

static bool
download(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct http_message *response = &exchange->response;
	ssize_t status = link_flush(&connection->client);

	if (status < 0)
		return status != -EAGAIN && exchange_abandon(connection, "client");
	status = link_fill(&connection->origin, false);
	buffer_drop(&content, SIZE_MAX);
	if (status <= 0)
		return status != -EAGAIN && origin_ended(connection, status == 0);

	/* What came with the head goes out with it, in one record. */
	while (buffer_length(&connection->origin.input) > 0 && !response->complete) {
		if (http_read(response, &connection->origin.input, &content) < 0)
			return exchange_fail(connection, 502, "malformed",
					     "the response of %s is refused, because %s.",
					     exchange->target.host, error_text());
		if (exchange->responding)
			status = forward(exchange, response, &connection->client.output);
		else if (response->has_head)
			pass_head(connection);
		if (status < 0)
			return fail_to_forward(connection, (int)status);
		if (connection->stage != STAGE_RELAY)
			break;
	}
	return true;
}

bool
relay_step(struct connection *connection)
{
	bool moved = upload(connection);

	if (connection->stage == STAGE_RELAY)
		moved |= download(connection);
	/* The line is logged before the last bytes leave, so a client that has them can find it. */
	if (connection->stage == STAGE_RELAY && connection->exchange.response.complete)
		return finish(connection);
	return moved;
}
