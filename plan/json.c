#include "plan/json.h"

#include "base/base64.h"
#include "base/text.h"

json_t *
json_from_text(const char *text)
{
	AUTO_FREE char *clean = text ? text_to_utf8(text) : NULL;

	return clean ? must(json_string_nocheck(clean)) : json_null();
}

json_t *
json_from_strings(const struct strings *list)
{
	json_t *array = must(json_array());

	FOR_EACH_IN(item, *list)
		json_array_append_new(array, json_from_text(*item));
	return array;
}

void
json_put_bytes(json_t *object, const char *name, const char *bytes, size_t length)
{
	AUTO_BUFFER struct buffer encoded = { .limit = SIZE_MAX / 4 };
	AUTO_ARENA struct arena arena = { 0 };

	if (!text_suits_json(bytes, length)) {
		base64_encode(bytes, length, &encoded);
		name = arena_printf(&arena, "%s_base64", name);
		bytes = buffer_bytes(&encoded);
		length = buffer_length(&encoded);
	}
	json_object_set_new(object, name, must(json_stringn_nocheck(bytes, length)));
}

static json_t *
limits_hit(const struct result *result)
{
	json_t *keys = must(json_array());

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (result->limits_hit & LIMIT_BIT(limit))
			json_array_append_new(keys, json_string(limit_kinds[limit].key));
	if (result->egress.out_of_requests)
		json_array_append_new(keys, json_string("requests"));
	if (result->egress.out_of_bytes)
		json_array_append_new(keys, json_string("bytes"));
	return keys;
}

static json_t *
egress(const struct result_egress *count)
{
	json_t *denied = must(json_array());

	FOR_EACH_IN(denial, count->denied)
		json_array_append_new(denied,
				      json_pack("{so so so}", "host", json_from_text(denial->host),
						"reason", json_from_text(denial->reason), "kind",
						json_from_text(denial->kind)));
	return json_pack("{sI sI so}", "requests", (json_int_t)count->requests, "bytes",
			 (json_int_t)count->bytes, "denied", denied);
}

static json_t *
hints(const struct result *result)
{
	json_t *list = must(json_array());

	FOR_EACH_IN(hint, result->hints)
		json_array_append_new(list, json_pack("{ss so so so}", "kind", hint->kind,
						      "subject", json_from_text(hint->subject),
						      "message", json_from_text(hint->message),
						      "policy", json_from_text(hint->policy)));
	return list;
}

static json_t *
from_mark(const struct mark *mark)
{
	return must(
		json_pack("{so so so}", "name",
			  json_from_text(same(mark->source, MARK_PRIVATE) ? NULL : mark->source),
			  "time", json_from_text(mark->time), "by", json_from_text(mark->by)));
}

json_t *
json_from_sources(const struct marks *marks)
{
	json_t *list = must(json_array());

	FOR_EACH_IN(mark, *marks)
		if (!same(mark->source, MARK_PRIVATE))
			json_array_append_new(list, from_mark(mark));
	return list;
}

json_t *
json_from_private_data(const struct marks *marks)
{
	const struct mark *mark = marks_find(marks, MARK_PRIVATE);
	json_t *object = mark ? from_mark(mark) : json_null();

	json_object_del(object, "name");
	return object;
}

json_t *
json_from_new_mark(const struct plan_origin *origin, const struct mark *mark)
{
	json_t *line = from_mark(mark);

	json_object_del(line, "time"); /* every line has its own */
	json_object_set_new(line, "session", json_from_text(origin->session));
	json_object_set_new(line, "agent", json_from_text(origin->agent));
	return line;
}

json_t *
json_from_changes(const struct result_changes *changes)
{
	return must(json_pack("{so so so so sb}", "added", json_from_strings(&changes->added),
			      "modified", json_from_strings(&changes->modified), "deleted",
			      json_from_strings(&changes->deleted), "skipped",
			      json_from_strings(&changes->skipped), "truncated",
			      changes->truncated));
}

json_t *
json_from_result(const struct sandbox_plan *plan, const struct result *result)
{
	bool decided = plan->origin.level != NULL;
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "id", json_from_text(result->id) },
		{ "outcome", json_string(outcome_names[result->outcome]) },
		{ "exit_code", json_integer(result->exit_code) },
		{ "signal", result->signal ? json_integer(result->signal) : json_null() },
		{ "level", json_from_text(plan->origin.level) },
		{ "rung", decided ? json_integer(plan->rung) : json_null() },
		{ "engine", json_from_text(decided ? plan_engine_names[plan->engine] : NULL) },
		{ "image", json_from_text(plan->image) },
		{ "wall_ms", json_integer((json_int_t)result->wall_ms) },
		{ "cpu_ms", json_integer((json_int_t)result->cpu_ms) },
		{ "peak_memory", json_integer((json_int_t)result->peak_memory) },
		{ "policy", json_from_text(plan->origin.policy) },
		{ "limits_hit", limits_hit(result) },
		{ "enforced_by", json_string(enforcer_names[result->enforced_by]) },
		{ "egress", egress(&result->egress) },
		{ "changes",
		  result->changes.known ? json_from_changes(&result->changes) : json_null() },
		{ "held", json_from_strings(&result->changes.held) },
		{ "hints", hints(result) },
		{ "sources", json_from_sources(&result->marks) },
		{ "message", json_from_text(result->message) },
	};
	json_t *object = must(json_object());

	FOR_EACH(field, fields)
		json_object_set_new_nocheck(object, field->name, must(field->value));
	return object;
}
