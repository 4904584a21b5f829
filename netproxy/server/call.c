/* A capability: a function that the run's gateway carries out, if a grant lists it. */
#include "netproxy/http/call.h"

#include <float.h>
#include <strings.h>

#include "netproxy/client/protocol.h"
#include "netproxy/server/handlers.h"

#define LISTED_MAX 400
#define FORMAT (JSON_COMPACT | JSON_ENCODE_ANY)

/* Jansson writes 0.1 as 0.10000000000000001, so fewer digits are used where they lose nothing. */
static char *
write_json(const json_t *value)
{
	AUTO_FREE char *brief = must(json_dumps(value, FORMAT | JSON_REAL_PRECISION(DBL_DIG)));
	AUTO_JSON json_t *again = json_loads(brief, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	return json_equal(value, again) ? TAKE(brief) : must(json_dumps(value, FORMAT));
}

/* `text` is valid JSON. */
static bool
is_too_deep(const char *text)
{
	bool quoted = false;

	for (int depth = 0; *text; text++) {
		if (*text == '\\')
			text++;
		else if (*text == '"')
			quoted = !quoted;
		else if (!quoted && strchr("]}", *text))
			depth--;
		else if (!quoted && strchr("[{", *text) && ++depth > CALL_DEPTH_MAX)
			return true;
	}
	return false;
}

static bool
pass_result(struct connection *connection, const json_t *result)
{
	struct exchange *exchange = &connection->exchange;
	AUTO_FREE char *text = write_json(result);
	size_t length = strlen(text);

	if (length > CALL_JSON_MAX)
		return connection_fail(connection, CALL_BAD_ANSWER, "size",
				       "%s was called, but its result is over %d bytes. "
				       "Ask it for less.",
				       exchange->capability, CALL_JSON_MAX);
	if (exchange_charge_bytes(exchange, length) < length)
		return connection_refuse(connection, 429, "bytes",
					 "%s was called, but its result is withheld: %s",
					 exchange->capability, error_text());
	(void)buffer_printf(&connection->client.output,
			    "HTTP/1.1 %d OK\r\nContent-Type: application/json\r\n"
			    "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
			    CALL_DONE, length + 1, text);
	return connection_finish(connection, true);
}

static bool
on_answer(struct connection *connection, const json_t *answer)
{
	const char *name = connection->exchange.capability;
	const char *reason = json_string_value(json_object_get(answer, "reason"));
	const json_t *error = json_object_get(answer, "error");
	const json_t *result = json_object_get(answer, "result");

	if (!answer)
		return connection_fail(
			connection, CALL_NO_ANSWER, "timeout",
			"the gateway did not answer the call of %s within %d s. It may "
			"have taken effect: check before calling again.",
			name, PROXY_ANSWER_MS / 1000);
	if ((error || result) && !connection_note_reply(connection))
		return true;
	if (error && !json_is_null(error))
		return connection_fail(connection, CALL_FAILED, "error", "%s failed: %s", name,
				       json_string_value(error) ?: "no reason was given");
	if (result)
		return pass_result(connection, result);
	return connection_refuse(connection, CALL_REFUSED, "gateway",
				 "%s needs a gateway to carry it out, and got no result (%s). "
				 "Ask a human.",
				 name, reason ?: "the answer held neither a result nor an error");
}

static bool
refuse_size(struct connection *connection)
{
	return connection_refuse(connection, CALL_TOO_LARGE, "size",
				 "the arguments are over %d bytes. "
				 "Put the data in a file, and pass its name.",
				 CALL_JSON_MAX);
}

static bool
refuse_name(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const char *allowed = strings_join(&exchange->arena, &server.plan.capabilities, ", ");

	return connection_refuse(connection, CALL_REFUSED, "capability",
				 "the capability \"%.128s\" is not granted. Allowed: %.*s%s. Ask a "
				 "human to add it to `capabilities` in a grant of the policy.",
				 exchange->capability, LISTED_MAX, *allowed ? allowed : "nothing",
				 strlen(allowed) > LISTED_MAX ? "..." : "");
}

/* The policy knows no letter case, so the gateway and the log get the policy's spelling. */
static bool
find_grant(struct exchange *exchange)
{
	FOR_EACH_IN(grant, server.plan.egress)
		FOR_EACH_IN(name, grant->capabilities)
			if (strcasecmp(*name, exchange->capability) == 0) {
				exchange->grant = grant;
				exchange->path = exchange->capability = *name;
				return true;
			}
	return false;
}

static bool
ask(struct connection *connection, json_t *arguments)
{
	struct exchange *exchange = &connection->exchange;
	AUTO_JSON json_t *question =
		must(json_pack("{ss sO so}", "name", exchange->capability, "arguments", arguments,
			       "grant", json_from_text(exchange->grant->grant)));

	if (!connection_may_send(connection) ||
	    !connection_charge(connection, buffer_length(&exchange->arguments)))
		return true;
	exchange->denied = false;
	exchange->reason = exchange->message = NULL;
	return connection_ask(connection, PROXY_CALL, question, PROXY_ANSWER_MS, on_answer);
}

static bool
judge(struct connection *connection)
{
	const struct buffer *text = &connection->exchange.arguments;
	json_error_t error;
	AUTO_JSON json_t *arguments = json_loadb(buffer_bytes(text), buffer_length(text),
						 JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);

	if (!find_grant(&connection->exchange))
		return refuse_name(connection);
	if (!arguments)
		return connection_refuse(
			connection, CALL_MALFORMED, "malformed",
			"the arguments cannot be read as JSON: %s, at byte %d. Give "
			"one value, such as '{\"key\": \"text\"}'.",
			json_error_code(&error) == json_error_null_character
				? "a string holds \\u0000"
				: error.text,
			error.position);
	if (is_too_deep(buffer_bytes(text)))
		return connection_refuse(
			connection, CALL_MALFORMED, "malformed",
			"the arguments are nested more than %d deep. Flatten them.",
			CALL_DEPTH_MAX);
	/* A number can grow when it is written anew. */
	if (json_dumpb(arguments, NULL, 0, FORMAT) > CALL_JSON_MAX)
		return refuse_size(connection);
	return ask(connection, arguments);
}

static bool
read_arguments(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	ssize_t got;

	if (exchange->request.complete)
		return judge(connection);
	got = link_fill(&connection->client, false);
	if (got <= 0)
		return got != -EAGAIN && connection_abandon(connection, "client");
	if (http_read(&exchange->request, &connection->client.input, &exchange->arguments) < 0)
		return connection_refuse(connection, CALL_MALFORMED, "malformed",
					 "the call is refused, because %s.", error_text());
	return true;
}

bool
call_is_meant(const struct connection *connection)
{
	return !connection->client.tls &&
	       starts_with(connection->exchange.request.target, CALL_URL);
}

bool
call_start(struct connection *connection)
{
	static const struct stage reading = { .step = read_arguments, .timeout_ms = 60 * SECONDS };
	struct exchange *exchange = &connection->exchange;
	const struct http_message *request = &exchange->request;

	exchange->path = exchange->capability = request->target + strlen(CALL_URL);
	exchange->arguments.limit = CALL_JSON_MAX;
	exchange->method = "CALL";
	/* This stands if the client leaves before the gateway is asked. */
	exchange_deny(exchange, "incomplete", "a call ended before its arguments did.");
	if (!same(request->method, "POST") || request->framing != HTTP_BY_LENGTH)
		return connection_refuse(connection, CALL_MALFORMED, "malformed",
					 "a call is a POST of JSON with a Content-Length. Use the "
					 "`call` tool.");
	return request->length > CALL_JSON_MAX ? refuse_size(connection)
					       : connection_enter(connection, &reading);
}
