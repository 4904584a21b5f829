#include "netproxy/server/exchange.h"

#include <stdio.h>

#include "base/clock.h"
#include "netproxy/rules/budget.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/server/supervisor.h"

static struct budget *
budget_of(const struct exchange *exchange)
{
	return server.budgets[exchange->grant - server.plan.egress.items];
}

unsigned
exchange_charge_request(struct exchange *exchange, size_t bytes)
{
	int status;

	if (server.audit_broken) {
		error_record(-EIO, "the audit log cannot be written, so no request may pass. "
				   "Ask a human to make room for Osabox's state directory.");
		exchange->reason = "log";
		return 503;
	}
	status = budget_charge_request(budget_of(exchange));
	if (status == 0 && exchange_charge_bytes(exchange, bytes) == bytes)
		return 0;
	if (budget_is_damaged(budget_of(exchange))) {
		exchange->reason = "budget";
		return 503;
	}
	exchange->reason = status == BUDGET_NO_REQUESTS ? "requests" : "bytes";
	return 429;
}

size_t
exchange_charge_bytes(struct exchange *exchange, size_t wanted)
{
	size_t granted = wanted ? budget_charge_bytes(budget_of(exchange), wanted) : 0;

	exchange->bytes += granted;
	return granted;
}

unsigned
exchange_retry_seconds(const struct exchange *exchange)
{
	return exchange->grant ? budget_retry_seconds(budget_of(exchange)) : 0;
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
		json_from_text(origin->agent), "name", shortened(exchange->capability), "arguments",
		shortened_to(room, buffer_bytes(&exchange->arguments)), "grant",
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
	if (exchange->approved_by)
		json_object_set_new(line, "approved_by", json_string(exchange->approved_by));
	return line;
}

/*
 * Takes `line`. The report that the way out is closed is always written. While the log is broken
 * every line is tried, since only a write shows that it has been mended.
 */
static void
log_line(const struct exchange *exchange, const char *event, json_t *line)
{
	bool closing = exchange->reason && same(exchange->reason, "denials");
	bool is_bounded = exchange->denied && exchange->bytes == 0 && !closing && !exchange->lookup;

	if (exchange->message)
		json_object_set_new(line, "message", shortened(exchange->message));
	if (!is_bounded || server.audit_broken ||
	    audit_denials_admit(&exchanges_denied()->logged, line))
		server.audit_broken = server_log(event, line) < 0;
	json_decref(line);
}

static void
report(const struct exchange *exchange)
{
	AUTO_JSON json_t *request = describe_request(exchange);

	if (exchange->capability) {
		log_line(exchange, "call", describe_call(exchange));
		json_object_set_new(request, "bytes", json_integer(0)); /* none was egress */
	} else {
		log_line(exchange, "request", json_incref(request));
	}
	if (exchange->message)
		json_object_set_new(request, "message", json_from_text(exchange->message));
	if (exchange->advice && exchange->responding)
		json_object_set_new(request, "advice", json_from_text(exchange->advice));
	if (exchange->question)
		json_object_set_new(request, "question", json_integer(exchange->question));
	/* The run knows of a call that was allowed, because it was asked to carry it out. */
	if (!exchange->capability || exchange->denied)
		(void)supervisor_send_json(PROXY_REQUEST, request);
}

void
exchanges_end_period(void)
{
	AUTO_JSON json_t *omitted = server.denials.logged.omitted;
	uint64_t until = clock_deadline(SERVER_DENIALS_MINUTES * UINT64_C(60000));

	if (omitted)
		(void)server_log("omitted", omitted);
	server.denials = (struct server_denials){ .until = until };
}

struct server_denials *
exchanges_denied(void)
{
	if (clock_now_ms() >= server.denials.until)
		exchanges_end_period();
	return &server.denials;
}

bool
exchanges_are_closed(void)
{
	return exchanges_denied()->all >= SERVER_DENIALS_MAX;
}

static void
report_within_limit(const struct exchange *exchange)
{
	char message[160];

	if (!exchange->denied || exchange->bytes > 0) {
		report(exchange);
		return;
	}
	if (exchanges_are_closed())
		return;
	report(exchange);
	if (++exchanges_denied()->all < SERVER_DENIALS_MAX)
		return;
	snprintf(message, sizeof(message),
		 "%d requests of this run were denied, so its way out is now closed for up to %d "
		 "minutes. Stop retrying, and ask a human.",
		 SERVER_DENIALS_MAX, SERVER_DENIALS_MINUTES);
	report(&(struct exchange){
		.method = "", .denied = true, .reason = "denials", .message = message });
}

void
exchange_set_state(struct exchange *exchange, void *state, void (*release)(void *state))
{
	if (exchange->release)
		exchange->release(exchange->state);
	exchange->state = state;
	exchange->release = release;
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
	exchange_set_state(exchange, NULL, NULL);
	http_reset(&exchange->request);
	http_reset(&exchange->response);
	buffer_free(&exchange->arguments);
	buffer_free(&exchange->read_ahead);
	swap_free(&exchange->swap);
	arena_free(&exchange->arena);
	*exchange = (struct exchange){ 0 };
}

void
exchange_deny(struct exchange *exchange, const char *reason, const char *message)
{
	exchange->denied = true;
	exchange->reason = reason;
	exchange->message = narrowing_explain(&exchange->arena, reason, message);
}
