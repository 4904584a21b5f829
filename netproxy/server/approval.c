#include "netproxy/server/approval.h"

#include "base/text.h"

#define SHOWN_MAX 1024 /* bytes of the body */

/* More is read than is shown, so that a secret which straddles the cut is still found. */
#define READ_AHEAD (8 << 10)

struct approval {
	enum plan_approver approver;
	const char *reason;
	connection_step *approved;
};

static bool
on_answer(struct connection *connection, const json_t *answer)
{
	struct exchange *exchange = &connection->exchange;
	const struct approval *approval = exchange->state;
	const char *reason = json_string_value(json_object_get(answer, "reason"));
	bool by_person = approval->approver == PLAN_APPROVER_PERSON;

	if (json_is_true(json_object_get(answer, "allow"))) {
		exchange->approved_by = by_person ? "person" : "gateway";
		return approval->approved(connection);
	}
	if (!reason || !*reason)
		reason = answer ? "no reason was given" : "no answer came in time";
	return connection_refuse(
		connection, 403, "approve",
		"%s to %s needs approval, and did not get it (%s). %s%s%s", exchange->method,
		exchange->target.host, reason, approval->reason ?: "", approval->reason ? " " : "",
		by_person ? "Ask a human, who can answer with `osaboxctl approvals` while it waits."
			  : "Ask a human.");
}

/*
 * A command has only placeholders, unless it found a key elsewhere. Only whole keys are replaced:
 * to hide the start of one would tell whoever sees the result that a guess was right so far.
 */
static void
hide_secrets(const char *bytes, size_t length, struct buffer *clean)
{
	struct swap swap = { 0 };

	for (size_t i = 0; i < server.plan.secrets.count; i++)
		swap_add(&swap, &server.secrets[i]);
	if (server.plan.secrets.count == 0) {
		clean->limit = length;
		(void)buffer_add(clean, bytes, length);
		return;
	}
	clean->limit = swap_room(&swap, length);
	(void)swap_scrub(&swap, bytes, length, true, clean);
	swap_free(&swap);
}

static json_t *
without_secrets(const char *text)
{
	AUTO_BUFFER struct buffer clean = { 0 };

	hide_secrets(text, strlen(text), &clean);
	return json_from_text(buffer_bytes(&clean));
}

/* As text_escape(), which would stop at a NUL. */
static json_t *
escaped(const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer text = { .limit = strlen("\\x00") * buffer_length(bytes) };
	const char *start = buffer_bytes(bytes), *end = start + buffer_length(bytes);

	for (const char *at = start; at <= end; at += strlen(at) + 1) {
		AUTO_FREE char *part = text_escape(at);

		(void)buffer_printf(&text, "%s%s", at > start ? "\\x00" : "", part);
	}
	return json_from_text(buffer_bytes(&text));
}

/* A WebSocket's messages count as a body that is yet to come. */
static json_t *
describe_body(const struct exchange *exchange)
{
	const struct http_message *request = &exchange->request;
	json_int_t length = request->framing == HTTP_BY_LENGTH ? (json_int_t)request->length : 0;
	AUTO_BUFFER struct buffer shown = { 0 };
	bool is_cut;

	hide_secrets(buffer_bytes(&exchange->read_ahead), buffer_length(&exchange->read_ahead),
		     &shown);
	is_cut = buffer_length(&shown) > SHOWN_MAX;
	if (is_cut)
		buffer_truncate(&shown, text_whole_length(buffer_bytes(&shown), SHOWN_MAX));
	return json_pack("{so so sb}", "body", escaped(&shown), "body_length",
			 request->framing == HTTP_BY_CHUNKS || exchange->websocket
				 ? json_null()
				 : json_integer(length),
			 "body_truncated", is_cut || !request->complete || exchange->websocket);
}

static bool
ask(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	const struct approval *approval = exchange->state;
	const char *url = arena_printf(&exchange->arena, "https://%s%s",
				       target_text(&exchange->target).text, exchange->path);
	AUTO_JSON json_t *question = must(json_pack(
		"{ss ss si so so so}", "method", exchange->method, "host", exchange->target.host,
		"port", exchange->target.port, "path", without_secrets(exchange->path), "url",
		without_secrets(url), "grant", json_from_text(exchange->grant->grant)));

	json_object_update_new(question, describe_body(exchange));
	json_object_set_new(question, "reason", json_from_text(approval->reason));
	if (approval->approver == PLAN_APPROVER_PERSON)
		json_object_set_new(question, "person", json_true());
	return connection_ask(connection, PROXY_APPROVAL, question,
			      plan_approve_timeout(exchange->grant, approval->approver), on_answer);
}

static bool
read_ahead(struct connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	ssize_t status = link_flush(&connection->client);

	if (exchange->request.complete || buffer_length(&exchange->read_ahead) >= READ_AHEAD)
		return ask(connection);
	if (status == 0)
		status = link_fill(&connection->client, false);
	if (status <= 0)
		return status != -EAGAIN && connection_abandon(connection, "client");
	if (http_read(&exchange->request, &connection->client.input, &exchange->read_ahead) < 0)
		return connection_refuse(connection, 400, "malformed",
					 "the request's body is refused, because %s.",
					 error_text());
	return true;
}

/* A client that streams may send no more until it has a response. */
static const struct stage reading_ahead = {
	.step = read_ahead,
	.timeout_ms = 1 * SECONDS,
	.time_out = ask,
};

bool
approval_seek(struct connection *connection, const char *reason, connection_step *approved)
{
	struct exchange *exchange = &connection->exchange;
	const struct http_message *request = &exchange->request;
	struct approval *approval;

	if (!reason && exchange->grant->approve == PLAN_APPROVER_NONE)
		return approved(connection);
	approval = arena_alloc(&exchange->arena, sizeof(*approval));
	*approval = (struct approval){
		.approver = exchange->grant->approve == PLAN_APPROVER_PERSON
				    ? PLAN_APPROVER_PERSON
				    : PLAN_APPROVER_GATEWAY,
		.reason = reason ? arena_copy(&exchange->arena, reason) : NULL,
		.approved = approved,
	};
	exchange_set_state(exchange, approval, NULL);
	exchange->read_ahead.limit = READ_AHEAD + LINK_READ_SIZE;
	if (!request->complete && !request->legacy && http_lists(request, "Expect", "100-continue"))
		(void)buffer_printf(&connection->client.output, "HTTP/1.1 100 Continue\r\n\r\n");
	return connection_enter(connection, &reading_ahead);
}
