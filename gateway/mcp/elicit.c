#include "gateway/mcp/elicit.h"

#include <unistd.h>

#include "base/text.h"
#include "run/registry.h"

#define METHOD "elicitation/create"

static const char *
text_of(const json_t *object, const char *name)
{
	return rpc_text(json_object_get(object, name)) ?: "";
}

/* An empty object is the older way to offer forms. */
bool
elicit_is_offered(const json_t *capabilities)
{
	const json_t *modes = json_object_get(capabilities, "elicitation");

	return json_is_object(modes) &&
	       (json_object_size(modes) == 0 || json_object_get(modes, "form"));
}

/* What the command chose comes last, and cannot begin a line. */
static json_t *
make_message(const json_t *waiting)
{
	static const char *const fields[] = { "agent",  "session", "grant", "reason",
					      "method", "url",     "body" };
	AUTO_BUFFER struct buffer text = { .limit = SIZE_MAX / 4 };

	buffer_printf(&text,
		      "A command in the sandbox wants to send a request. Accept to allow it.\n");
	if (json_is_true(json_object_get(waiting, "body_truncated")))
		buffer_printf(&text, "Only the start of its body is shown.\n");
	FOR_EACH(name, fields) {
		AUTO_FREE char *value = text_escape(text_of(waiting, *name));

		if (*value)
			buffer_printf(&text, "\n%s: %s", *name, value);
	}
	return json_from_text(buffer_bytes(&text));
}

static json_t *
make_form(const json_t *waiting)
{
	return must(json_pack("{so s{ss s{s{ss ss sb}}}}", "message", make_message(waiting),
			      "requestedSchema", "type", "object", "properties", "session", "type",
			      "boolean", "title", "Allow this host for the whole session",
			      "default", false));
}

static int
carry_out(const struct elicit *elicit, const char *approval, const json_t *result)
{
	enum verdict verdict = VERDICT_DENY;

	if (same(text_of(result, "action"), "accept"))
		verdict =
			json_is_true(json_object_get(json_object_get(result, "content"), "session"))
				? VERDICT_SESSION
				: VERDICT_ONCE;
	return registry_judge(elicit->run, geteuid(), approval, verdict);
}

void
elicit_end(struct elicit *elicit, struct rpc_peer *connection)
{
	if (elicit->id)
		rpc_queue(connection, WORKER_WITHDRAWAL,
			  rpc_request(NULL, "notifications/cancelled",
				      json_pack("{so}", "requestId", TAKE(elicit->id))));
	rpc_flush(connection);
	json_decref(TAKE(elicit->waiting));
}

void
elicit_look(struct elicit *elicit, struct rpc_peer *connection)
{
	AUTO_JSON json_t *list = must(json_array());
	const json_t *each;
	size_t index;

	registry_list_waiting(elicit->run, geteuid(), list);
	json_array_foreach(list, index, each)
		if (json_equal(each, elicit->waiting))
			return;
	elicit_end(elicit, connection);
	elicit->waiting = json_incref(json_array_get(list, 0));
}

void
elicit_ask(struct elicit *elicit, struct rpc_peer *connection)
{
	if (!elicit->waiting || elicit->id)
		return;
	elicit->id = must(
		json_sprintf(WORKER_QUESTION "%d-%s", getpid(), text_of(elicit->waiting, "id")));
	rpc_queue(connection, WORKER_OTHER,
		  rpc_request(elicit->id, METHOD, make_form(elicit->waiting)));
	rpc_flush(connection);
}

int
elicit_hear(struct elicit *elicit, const json_t *response)
{
	AUTO_JSON json_t *waiting = NULL;

	if (!json_equal(json_object_get(response, "id"), elicit->id))
		return 0;
	json_decref(TAKE(elicit->id));
	waiting = TAKE(elicit->waiting);
	if (json_object_get(response, "error"))
		return error_set(-EIO, "the client could not ask its user about a request.");
	return carry_out(elicit, text_of(waiting, "id"), json_object_get(response, "result"));
}

/* The state needs no signature: it names only a job and a request that are the client's already. */
json_t *
elicit_interrupt(const struct elicit *elicit, json_t *state)
{
	const char *approval = text_of(elicit->waiting, "id");
	AUTO_FREE char *text = NULL;

	json_object_set_new(state, "approval", json_string(approval));
	text = must(json_dumps(state, JSON_COMPACT));
	json_decref(state);
	return must(json_pack("{ss s{s{ss so}} ss}", "resultType", "input_required",
			      "inputRequests", approval, "method", METHOD, "params",
			      make_form(elicit->waiting), "requestState", text));
}

/* If the answer is missing or is not taken, a request that still waits is asked about again. */
json_t *
elicit_resume(const struct elicit *elicit, const json_t *parameters)
{
	json_t *state = json_loads(text_of(parameters, "requestState"), 0, NULL);
	const char *approval = text_of(state, "approval");
	const json_t *result =
		json_object_get(json_object_get(parameters, "inputResponses"), approval);

	if (result)
		(void)carry_out(elicit, approval, result);
	return state;
}
