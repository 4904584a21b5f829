#include "gateway/rpc/call.h"

#include <inttypes.h>

#include "base/base64.h"

#define DEFAULT_OUTPUT (1 << 20)
#define MOST_OUTPUT (64 << 20)
#define MOST_FETCHED (UINT64_C(7) * CALL_FETCHED_MAX) /* JSON spells a byte in six at most */

static const char *const method_names[METHOD_COUNT] = {
	[METHOD_RUN] = "run",
	[METHOD_FETCH] = "fetch",
	[METHOD_EXPLAIN] = "explain",
	[METHOD_CANCEL] = "cancel",
};

/* JSON strings can hold a NUL, which would cut a C string short. */
static const char *
whole_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool
read_text(UNUSED struct call *call, json_t *value, void *field)
{
	return (*(const char **)field = whole_text(value)) != NULL;
}

static bool
read_path(struct call *call, json_t *value, void *field)
{
	return read_text(call, value, field) && **(const char **)field == '/';
}

static bool
read_switch(UNUSED struct call *call, json_t *value, void *field)
{
	*(bool *)field = json_is_true(value);
	return json_is_boolean(value);
}

static bool
read_count(UNUSED struct call *call, json_t *value, void *field)
{
	*(uint64_t *)field = json_integer_value(value);
	return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool
read_id(UNUSED struct call *call, json_t *value, void *field)
{
	*(json_t **)field = value;
	return json_is_string(value) || json_is_integer(value);
}

static bool
read_words(struct call *call, json_t *value, void *field)
{
	size_t index;
	json_t *word;

	json_array_foreach(value, index, word) {
		if (!whole_text(word))
			return false;
		strings_add(&call->arena, field, whole_text(word));
	}
	return json_array_size(value) > 0;
}

static bool
read_variables(struct call *call, json_t *value, void *field)
{
	const char *name;
	json_t *text;

	json_object_foreach(value, name, text) {
		if (!whole_text(text) || !*name || strchr(name, '='))
			return false;
		strings_add(&call->arena, field,
			    arena_printf(&call->arena, "%s=%s", name, whole_text(text)));
	}
	return json_is_object(value);
}

static bool
read_bytes(UNUSED struct call *call, json_t *value, void *field)
{
	return json_is_string(value) &&
	       buffer_add(field, json_string_value(value), json_string_length(value)) == 0;
}

static bool
read_base64(UNUSED struct call *call, json_t *value, void *field)
{
	return whole_text(value) && base64_decode(whole_text(value), field) == 0;
}

#define RUN (1 << METHOD_RUN)
#define FETCH (1 << METHOD_FETCH)
#define EXPLAIN (1 << METHOD_EXPLAIN)
#define CANCEL (1 << METHOD_CANCEL)
#define FIELD(name) offsetof(struct call, name)

/* Nothing here names a level, a grant or a path to bind: only the trust map does. */
/* clang-format off */
static const struct parameter {
	const char *name;
	unsigned taken_by, needed_by;
	bool (*read)(struct call *call, json_t *value, void *field);
	size_t offset;
	const char *expected;
} known[] = {
	{ "agent", RUN | FETCH | EXPLAIN, RUN | FETCH | EXPLAIN,
	  read_text, FIELD(request.agent), "a string" },
	{ "trust", RUN | FETCH | EXPLAIN, RUN | FETCH | EXPLAIN,
	  read_text, FIELD(request.trust), "a string" },
	{ "session", RUN | FETCH | EXPLAIN, 0, read_text, FIELD(request.session), "a string" },
	{ "workdir", RUN | EXPLAIN, RUN, read_path, FIELD(request.workdir), "an absolute path" },
	{ "archive", RUN | EXPLAIN, 0, read_path, FIELD(request.archive), "an absolute path" },
	{ "argv", RUN | EXPLAIN, 0, read_words, FIELD(request.argv), "a list of strings, not empty" },
	{ "command", RUN | EXPLAIN, 0, read_text, FIELD(command), "a string" },
	{ "env", RUN | EXPLAIN, 0, read_variables, FIELD(request.env), "an object of strings" },
	{ "timeout_ms", RUN | EXPLAIN, 0, read_count, FIELD(timeout_ms), "a whole number" },
	{ "stdin", RUN, 0, read_bytes, FIELD(input), "a string" },
	{ "stdin_base64", RUN, 0, read_base64, FIELD(input), "a string in base64" },
	{ "max_output", RUN, 0, read_count, FIELD(max_output), "a whole number" },
	{ "stream", RUN, 0, read_switch, FIELD(stream), "true or false" },
	{ "url", FETCH, FETCH, read_text, FIELD(url), "a string" },
	{ "id", CANCEL, CANCEL, read_id, FIELD(target), "a string or a whole number" },
};
/* clang-format on */

int
call_find_method(const char *name)
{
	FOR_EACH(candidate, method_names)
		if (same(*candidate, name))
			return (int)(candidate - method_names);
	return error_set(-ENOENT,
			 "there is no method \"%.100s\". There are run, fetch, explain and cancel.",
			 name);
}

static int
read_parameter(struct call *call, const char *name, json_t *value)
{
	FOR_EACH(parameter, known) {
		if (!same(parameter->name, name) || !(parameter->taken_by & 1 << call->method))
			continue;
		if (json_is_null(value) ||
		    parameter->read(call, value, (char *)call + parameter->offset))
			return 0;
		return error_set(-EINVAL, "`%s` must be %s, with no NUL.", name,
				 parameter->expected);
	}
	return error_set(-EINVAL, "%s has no parameter `%.100s`. See osabox-socket(7).",
			 method_names[call->method], name);
}

static bool
is_given(json_t *parameters, const char *name)
{
	json_t *value = json_object_get(parameters, name);

	return value && !json_is_null(value);
}

static int
check_together(const struct call *call, json_t *parameters)
{
	int commands = is_given(parameters, "argv") + is_given(parameters, "command");

	FOR_EACH(parameter, known)
		if ((parameter->needed_by & 1 << call->method) &&
		    !is_given(parameters, parameter->name))
			return error_set(-EINVAL, "%s needs `%s`: %s.", method_names[call->method],
					 parameter->name, parameter->expected);
	if (commands > 1 || (commands == 0 && call->method == METHOD_RUN))
		return error_set(-EINVAL, "give exactly one of `argv` and `command`.");
	if (is_given(parameters, "stdin") && is_given(parameters, "stdin_base64"))
		return error_set(-EINVAL, "give only one of `stdin` and `stdin_base64`.");
	if (call->max_output != LIMIT_NONE && call->max_output > MOST_OUTPUT && !call->stream)
		return error_set(-EINVAL, "`max_output` may be %d at most. For more, set `stream`.",
				 MOST_OUTPUT);
	return 0;
}

static void
complete(struct call *call)
{
	struct request *request = &call->request;
	const char *const shell[] = { "/bin/sh", "-c", call->command };
	const char *const fetch[] = { PLAN_TOOLS "/fetch", "--json", "--", call->url };

	if (call->command)
		FOR_EACH(word, shell)
			strings_add(&call->arena, &request->argv, *word);
	if (call->url)
		FOR_EACH(word, fetch)
			strings_add(&call->arena, &request->argv, *word);
	if (call->timeout_ms != LIMIT_NONE)
		request->limits[LIMIT_TIMEOUT] =
			arena_printf(&call->arena, "%" PRIu64 "ms", call->timeout_ms);
	if (call->max_output == LIMIT_NONE && !call->stream)
		call->max_output = call->url ? MOST_FETCHED : DEFAULT_OUTPUT;
	request->fetch = call->url != NULL;
	request->bare = !request->workdir;
}

int
call_read(struct call *call, json_t *parameters)
{
	const char *name;
	json_t *value;

	call->parameters = parameters;
	call->timeout_ms = call->max_output = LIMIT_NONE;
	call->input.limit = SIZE_MAX / 4; /* the line's length bounds it */
	if (parameters && !json_is_object(parameters))
		return error_set(-EINVAL, "`params` must be an object.");
	json_object_foreach(parameters, name, value)
		TRY(read_parameter(call, name, value));
	TRY(check_together(call, parameters));
	complete(call);
	return 0;
}

void
call_free(struct call *call)
{
	buffer_free(&call->input);
	arena_free(&call->arena);
}
