#include "gateway/rpc/questions.h"

#include <unistd.h>

#include "gateway/rpc/rpc.h"

#define ANSWER_MAX 60000 /* it must fit a packet of the proxy's channel */

/* Who is asking comes from the call, and never from the proxy, which reads hostile bytes. */
static json_t *
parameters_of(const struct call *call, json_t *event)
{
	json_t *parameters = must(json_pack("{sO so so so}", "id", call->id, "agent",
					    json_from_text(call->request.agent), "trust",
					    json_from_text(call->request.trust), "session",
					    json_from_text(call->request.session)));

	json_object_update_missing(parameters, event);
	json_object_del(parameters, "event");
	return parameters;
}

json_t *
question_ask(const struct call *call, json_t *event)
{
	const char *kind = json_get_text(event, "event") ?: "";
	AUTO_JSON json_t *id =
		json_sprintf(WORKER_QUESTION "%d-%u-%" JSON_INTEGER_FORMAT, getpid(), call->serial,
			     json_integer_value(json_object_get(event, "id")));
	json_t *parameters = parameters_of(call, event);

	return rpc_request(id, same(kind, "call") ? "call" : "approve", parameters);
}

json_t *
question_report(const struct call *call, json_t *event)
{
	return rpc_request(NULL, "egress", parameters_of(call, event));
}

json_t *
question_answer(json_t *response)
{
	const char *number = strrchr(json_get_text(response, "id") ?: "-", '-');
	json_int_t id = strtoll(number ? number + 1 : "", NULL, 10);
	json_t *result = json_object_get(response, "result"),
	       *error = json_object_get(response, "error");
	const char *why = json_get_text(error, "message") ?: "the gateway gave an error";
	AUTO_ARENA struct arena arena = { 0 };

	if (result && !error &&
	    json_dumpb(result, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <= ANSWER_MAX) {
		why = json_get_text(result, "reason") ?: "";
		return json_pack("{sI sO sb so}", "id", id, "result", result, "allow",
				 json_is_true(json_object_get(result, "allow")), "reason",
				 json_from_text(arena_printf(&arena, "%.500s", why)));
	}
	why = error ? arena_printf(&arena, "%.1000s", why)
		    : "the gateway's answer is longer than 60,000 bytes";
	return json_pack("{sI so so}", "id", id, "error", json_from_text(why), "reason",
			 json_from_text(why));
}
