/* What an exchange costs, how it ends, and its line in the log. */
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "netproxy/rules/budget.h"
#include "netproxy/server/connection.h"

/* The SDKs of model APIs obey this. Retry-After would only make clients sleep, and then retry. */
#define NO_RETRY "X-Should-Retry: false\r\n"

static const struct {
	unsigned status;
	const char *phrase;
} phrases[] = {
	{ 400, "Bad Request" },           { 403, "Forbidden" },
	{ 413, "Content Too Large" },     { 414, "URI Too Long" },
	{ 422, "Unprocessable Content" }, { 429, "Too Many Requests" },
	{ 431, "Headers Too Large" },     { 502, "Bad Gateway" },
	{ 503, "Unavailable" },           { 504, "Gateway Timeout" },
};

static struct budget *
budget_of(const struct exchange *exchange)
{
	return server.budgets[exchange->grant - server.plan.egress.items];
}

int
exchange_charge_request(struct exchange *exchange)
{
	int status;

	if (server.audit_broken)
		return error_set(-EIO, "the audit log cannot be written, so no request may pass. "
				       "Ask a human to make room for Osabox's state directory.");
	status = budget_charge_request(budget_of(exchange));
	exchange->out_of_requests = status == BUDGET_NO_REQUESTS;
	return status;
}

size_t
exchange_charge_bytes(struct exchange *exchange, size_t wanted)
{
	size_t granted = wanted ? budget_charge_bytes(budget_of(exchange), wanted) : 0;

	exchange->bytes += granted;
	return granted;
}

static json_t *
shortened_to(size_t most, const char *text)
{
	AUTO_ARENA struct arena arena = { 0 };

	if (!text || strlen(text) <= most)
		return json_from_text(text);
	return json_from_text(arena_printf(&arena, "%.*s...", (int)most, text));
}

static json_t *
shortened(const char *text)
{
	return shortened_to(SERVER_LOGGED_TEXT_MAX, text);
}

static json_t *
describe_call(const struct exchange *exchange)
{
	const struct plan_origin *origin = &server.plan.origin;
	size_t room = exchange->bytes ? AUDIT_ARGV_BYTES : SERVER_LOGGED_TEXT_MAX;

	return must(json_pack(
		"{so so so so so sI ss so}", "session", json_from_text(origin->session), "agent",
		json_from_text(origin->agent), "name", shortened(exchange->call.name), "arguments",
		shortened_to(room, buffer_bytes(&exchange->call.arguments)), "grant",
		json_from_text(exchange->grant ? exchange->grant->grant : NULL), "bytes",
		(json_int_t)exchange->bytes, "verdict", exchange->denied ? "denied" : "allowed",
		"reason", json_from_text(exchange->reason)));
}

static json_t *
describe_request(const struct exchange *exchange)
{
	const struct plan_origin *origin = &server.plan.origin;
	const char *reason = exchange->reason;
	json_t *line;

	if (!reason && exchange->misused.count > 0)
		reason = "placeholder";
	line = must(json_pack(
		"{so so so so si so so so si sI ss so so}", "session",
		json_from_text(origin->session), "agent", json_from_text(origin->agent), "method",
		json_from_text(exchange->method), "host", json_from_text(exchange->target.host),
		"port", exchange->target.port, "path",
		exchange->grant && exchange->bytes ? json_from_text(exchange->path)
						   : shortened(exchange->path),
		"grant", json_from_text(exchange->grant ? exchange->grant->grant : NULL), "address",
		json_from_text(exchange->address), "status", exchange->status, "bytes",
		(json_int_t)exchange->bytes, "verdict", exchange->denied ? "denied" : "allowed",
		"reason", json_from_text(reason), "secrets",
		json_from_strings(&exchange->secrets)));
	if (exchange->misused.count > 0)
		json_object_set_new(line, "misused", json_from_strings(&exchange->misused));
	return line;
}

/* Takes `line`. The notice that the way out is closed is always written. */
static void
log_line(const struct exchange *exchange, const char *event, json_t *line)
{
	bool closing = exchange->reason && same(exchange->reason, "denials");
	bool cost_nothing = exchange->denied && exchange->bytes == 0 && !closing;

	if (exchange->message)
		json_object_set_new(line, "message", shortened(exchange->message));
	if (!cost_nothing || audit_denials_admit(&server.logged_denials, line))
		server.audit_broken = server_log(event, line) < 0;
	json_decref(line);
}

static void
report(const struct exchange *exchange)
{
	AUTO_JSON json_t *request = describe_request(exchange);

	if (exchange->call.name) {
		log_line(exchange, "call", describe_call(exchange));
		json_object_set_new(request, "bytes", json_integer(0)); /* none was egress */
	} else {
		log_line(exchange, "request", json_incref(request));
	}
	if (exchange->message)
		json_object_set_new(request, "message", json_from_text(exchange->message));
	if (exchange->advice && exchange->responding)
		json_object_set_new(request, "advice", json_from_text(exchange->advice));
	/* The owner has heard of a call that was allowed: it was asked. */
	if (!exchange->call.name || exchange->denied)
		(void)owner_tell("request", request);
}

static void
report_within_limit(const struct exchange *exchange)
{
	char message[160];

	if (!exchange->denied || exchange->bytes > 0) {
		report(exchange);
		return;
	}
	if (server.denials == SERVER_DENIALS_MAX)
		return;
	report(exchange);
	if (++server.denials < SERVER_DENIALS_MAX)
		return;
	snprintf(message, sizeof(message),
		 "%d requests of this run were denied, so its way out is now closed. Stop "
		 "retrying, and ask a human.",
		 SERVER_DENIALS_MAX);
	report(&(struct exchange){
		.method = "", .denied = true, .reason = "denials", .message = message });
}

void
exchange_finish(struct exchange *exchange)
{
	/* A damaged budget cuts a transfer as an empty one does, but no limit was reached. */
	if (exchange->reason && same(exchange->reason, "bytes") &&
	    budget_is_damaged(budget_of(exchange)))
		exchange->reason = "budget";
	if (exchange->method)
		report_within_limit(exchange);
	tunnel_release(exchange);
	http_reset(&exchange->request);
	http_reset(&exchange->response);
	buffer_free(&exchange->call.arguments);
	swap_free(&exchange->swap);
	json_decref(exchange->answer);
	arena_free(&exchange->arena);
	*exchange = (struct exchange){ 0 };
}

void
exchange_deny(struct exchange *exchange, const char *reason, const char *message)
{
	exchange->denied = true;
	exchange->reason = reason;
	exchange->message = arena_copy(&exchange->arena, message);
}

void
exchange_write_answer(struct buffer *out, unsigned status, const char *message, bool bare,
		      bool last)
{
	AUTO_FREE char *text = text_escape(message);
	const char *phrase = "";

	FOR_EACH(each, phrases)
		if (each->status == status)
			phrase = each->phrase;
	(void)buffer_printf(out,
			    "HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
			    "Content-Length: %zu\r\n%s%s\r\n",
			    status, phrase, strlen("osabox: \n") + strlen(text),
			    status == 429 ? NO_RETRY : "", last ? "Connection: close\r\n" : "");
	if (!bare)
		(void)buffer_printf(out, "osabox: %s\n", text);
}

/* Only a reset tells a client that a body which ends with the connection is not whole. */
static bool
cut_response(struct connection *connection)
{
	bool unframed = connection->exchange.framing == HTTP_BY_CLOSE;

	exchange_finish(&connection->exchange);
	connection->cut = true;
	if (unframed)
		link_spoil(&connection->client);
	return connection_enter(connection, unframed ? STAGE_DRAIN : STAGE_FAREWELL);
}

static bool
end_early(struct connection *connection, unsigned status)
{
	struct exchange *exchange = &connection->exchange;
	const struct http_message *request = &exchange->request;
	bool last = !request->complete || !request->persistent || status == 400;

	connection->logged = true;
	if (connection->stage != STAGE_REQUEST && connection->stage != STAGE_QUESTION)
		origin_close(connection);
	if (exchange->responding)
		return cut_response(connection);
	exchange->status = status;
	if (exchange->tunnel) { /* the ClientHello is still unread, so we can answer it ourselves */
		connection->refusal_status = status;
		connection->refusal = must(strdup(exchange->message));
		exchange_finish(exchange);
		return greeting_accept_tls(connection);
	}
	exchange_write_answer(&connection->client.output, status, exchange->message,
			      same(exchange->method, "HEAD"), last);
	exchange_finish(exchange);
	return connection_enter(connection, last ? STAGE_FAREWELL : STAGE_REQUEST);
}

static void __attribute__((format(printf, 3, 0)))
note(struct exchange *exchange, const char *reason, const char *format, va_list arguments)
{
	char message[ERROR_TEXT_MAX];

	vsnprintf(message, sizeof(message), format, arguments);
	exchange->reason = reason;
	exchange->message = arena_copy(&exchange->arena, message);
}

bool
exchange_refuse(struct connection *connection, unsigned status, const char *reason,
		const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	note(&connection->exchange, reason, format, arguments);
	va_end(arguments);
	connection->exchange.denied = true;
	return end_early(connection, status);
}

bool
exchange_fail(struct connection *connection, unsigned status, const char *reason,
	      const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	note(&connection->exchange, reason, format, arguments);
	va_end(arguments);
	return end_early(connection, status);
}

bool
exchange_over_budget(struct connection *connection)
{
	if (server.audit_broken)
		return exchange_refuse(connection, 503, "log", "%s", error_text());
	if (budget_is_damaged(budget_of(&connection->exchange)))
		return exchange_refuse(connection, 503, "budget", "%s", error_text());
	return exchange_refuse(connection, 429,
			       connection->exchange.out_of_requests ? "requests" : "bytes", "%s",
			       error_text());
}

/* Not 416, which curl and wget take to mean that a download is already complete. */
bool
exchange_refuse_range(struct connection *connection)
{
	return exchange_refuse(connection, 403, "range",
			       "%s is given a secret, and a part of a response cannot be searched "
			       "for it. Ask for the whole, without a Range header.",
			       connection->exchange.target.host);
}

bool
exchange_abandon(struct connection *connection, const char *reason)
{
	struct exchange *exchange = &connection->exchange;

	if (!exchange->reason)
		exchange->reason = reason;
	if (exchange->responding || connection->stage == STAGE_TUNNEL)
		link_spoil(&connection->client);
	if (connection->stage == STAGE_TUNNEL)
		link_spoil(&connection->origin);
	return connection_enter(connection, STAGE_CLOSED);
}
