#include "gateway/rpc/call.h"

#include <inttypes.h>
#include <signal.h>

#include "base/base64.h"
#include "gateway/rpc/rpc.h"

#define DEFAULT_OUTPUT (1 << 20)
#define MOST_OUTPUT (64 << 20)
#define MOST_FETCHED (UINT64_C(7) * CALL_FETCHED_MAX) /* JSON spells a byte in six at most */

static const char *const method_names[METHOD_COUNT] = {
	[METHOD_RUN] = "run",
	[METHOD_FETCH] = "fetch",
	[METHOD_EXPLAIN] = "explain",
	[METHOD_CANCEL] = "cancel",
	[METHOD_CHANGES] = "changes",
	[METHOD_UNDO] = "undo",
	[METHOD_ACCEPT] = "accept",
	[METHOD_SESSION_START] = "session.start",
	[METHOD_SESSION_EXEC] = "session.exec",
	[METHOD_SESSION_PUBLISH] = "session.publish",
	[METHOD_SESSION_LIST] = "session.list",
	[METHOD_SESSION_STOP] = "session.stop",
	[METHOD_JOB_READ] = "job.read",
	[METHOD_JOB_WRITE] = "job.write",
	[METHOD_JOB_RESIZE] = "job.resize",
	[METHOD_JOB_KILL] = "job.kill",
	[METHOD_FILE_READ] = "file.read",
	[METHOD_FILE_WRITE] = "file.write",
};

static bool
read_text(UNUSED struct call *call, json_t *value, void *field)
{
	return (*(const char **)field = rpc_text(value)) != NULL;
}

static bool
read_word(struct call *call, json_t *value, void *field)
{
	return read_text(call, value, field) && **(const char **)field;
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
read_port(struct call *call, json_t *value, void *field)
{
	return read_count(call, value, field) && *(uint64_t *)field <= UINT16_MAX;
}

static bool
read_short(struct call *call, json_t *value, void *field)
{
	return read_port(call, value, field) && *(uint64_t *)field > 0;
}

static bool
read_mode(struct call *call, json_t *value, void *field)
{
	return read_count(call, value, field) && *(uint64_t *)field <= 0777;
}

static bool
read_signal(struct call *call, json_t *value, void *field)
{
	const char *name = rpc_text(value);

	if (!name)
		return read_short(call, value, field) && *(uint64_t *)field < NSIG;
	name += starts_with(name, "SIG") ? strlen("SIG") : 0;
	for (int number = 1; number < NSIG; number++)
		if (sigabbrev_np(number) && same(sigabbrev_np(number), name))
			*(uint64_t *)field = number;
	return *(uint64_t *)field > 0;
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
		if (!rpc_text(word))
			return false;
		strings_add(&call->arena, field, rpc_text(word));
	}
	return json_array_size(value) > 0;
}

static bool
read_paths(struct call *call, json_t *value, void *field)
{
	return read_words(call, value, field) && !strings_contain(field, "");
}

static bool
read_variables(struct call *call, json_t *value, void *field)
{
	const char *name;
	json_t *text;

	json_object_foreach(value, name, text) {
		if (!rpc_text(text) || !*name || strchr(name, '='))
			return false;
		strings_add(&call->arena, field,
			    arena_printf(&call->arena, "%s=%s", name, rpc_text(text)));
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
	return rpc_text(value) && base64_decode(rpc_text(value), field) == 0;
}

#define RUN (1 << METHOD_RUN)
#define FETCH (1 << METHOD_FETCH)
#define EXPLAIN (1 << METHOD_EXPLAIN)
#define CANCEL (1 << METHOD_CANCEL)
#define CHANGES (1 << METHOD_CHANGES)
#define UNDO (1 << METHOD_UNDO)
#define ACCEPT (1 << METHOD_ACCEPT)
#define START (1 << METHOD_SESSION_START)
#define EXEC (1 << METHOD_SESSION_EXEC)
#define PUBLISH (1 << METHOD_SESSION_PUBLISH)
#define STOP (1 << METHOD_SESSION_STOP)
#define JOB_READ (1 << METHOD_JOB_READ)
#define JOB_WRITE (1 << METHOD_JOB_WRITE)
#define JOB_RESIZE (1 << METHOD_JOB_RESIZE)
#define JOB_KILL (1 << METHOD_JOB_KILL)
#define FILE_READ (1 << METHOD_FILE_READ)
#define FILE_WRITE (1 << METHOD_FILE_WRITE)
#define JOBS (JOB_READ | JOB_WRITE | JOB_RESIZE | JOB_KILL)
#define FILES (FILE_READ | FILE_WRITE)
#define HISTORY (CHANGES | UNDO | ACCEPT)
#define DECIDING (RUN | FETCH | EXPLAIN | START)
#define IN_SESSION (START | EXEC | PUBLISH | STOP | JOBS | FILES)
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
	{ "agent", DECIDING, DECIDING, read_text, FIELD(request.agent), "a string" },
	{ "trust", DECIDING, DECIDING, read_text, FIELD(request.trust), "a string" },
	{ "session", RUN | FETCH | EXPLAIN | HISTORY | IN_SESSION, IN_SESSION,
	  read_text, FIELD(request.session), "a string" },
	{ "workdir", RUN | EXPLAIN | HISTORY | START, RUN | START,
	  read_path, FIELD(request.workdir), "an absolute path" },
	{ "archive", RUN | EXPLAIN | START, 0,
	  read_path, FIELD(request.archive), "an absolute path" },
	{ "snapshot", RUN | START, 0, read_switch, FIELD(request.snapshot), "true or false" },
	{ "why", RUN | START | EXEC, 0, read_switch, FIELD(request.why), "true or false" },
	{ "argv", RUN | EXPLAIN | EXEC, 0,
	  read_words, FIELD(request.argv), "a list of strings, not empty" },
	{ "command", RUN | EXPLAIN | EXEC, 0, read_text, FIELD(command), "a string" },
	{ "chdir", RUN | EXEC, 0, read_text, FIELD(request.chdir), "a string" },
	{ "env", RUN | EXPLAIN | START | EXEC, 0,
	  read_variables, FIELD(request.env), "an object of strings" },
	{ "timeout_ms", RUN | EXPLAIN | EXEC, 0, read_count, FIELD(timeout_ms), "a whole number" },
	{ "stdin", RUN | EXEC, 0, read_bytes, FIELD(input), "a string" },
	{ "stdin_base64", RUN | EXEC, 0, read_base64, FIELD(input), "a string in base64" },
	{ "max_output", RUN | EXEC, 0, read_count, FIELD(max_output), "a whole number" },
	{ "keep_tail", RUN | EXEC, 0, read_count, FIELD(keep_tail), "a whole number" },
	{ "stream", RUN | EXEC, 0, read_switch, FIELD(stream), "true or false" },
	{ "idle_ms", START, 0, read_count, FIELD(idle_ms), "a whole number" },
	{ "background", EXEC, 0, read_switch, FIELD(background), "true or false" },
	{ "tty", EXEC, 0, read_switch, FIELD(tty), "true or false" },
	{ "port", PUBLISH, PUBLISH, read_short, FIELD(port), "a number from 1 to 65535" },
	{ "host_port", PUBLISH, 0, read_port, FIELD(host_port), "a number from 0 to 65535" },
	{ "job", JOBS, JOBS, read_text, FIELD(job), "a string" },
	{ "after", JOB_READ, 0, read_count, FIELD(offset), "a whole number" },
	{ "wait_ms", JOB_READ, 0, read_count, FIELD(wait_ms), "a whole number" },
	{ "data", JOB_WRITE | FILE_WRITE, 0, read_bytes, FIELD(input), "a string" },
	{ "data_base64", JOB_WRITE | FILE_WRITE, 0,
	  read_base64, FIELD(input), "a string in base64" },
	{ "close", JOB_WRITE, 0, read_switch, FIELD(close), "true or false" },
	{ "rows", JOB_RESIZE, JOB_RESIZE, read_short, FIELD(rows), "a number from 1 to 65535" },
	{ "columns", JOB_RESIZE, JOB_RESIZE,
	  read_short, FIELD(columns), "a number from 1 to 65535" },
	{ "signal", JOB_KILL, 0,
	  read_signal, FIELD(signal), "a signal's number, or its name, such as \"TERM\"" },
	{ "path", FILES, FILES, read_text, FIELD(path), "a string" },
	{ "offset", FILE_READ, 0, read_count, FIELD(offset), "a whole number" },
	{ "length", FILE_READ, 0, read_count, FIELD(length), "a whole number" },
	{ "mode", FILE_WRITE, 0, read_mode, FIELD(mode), "a number from 0 to 511 (octal 777)" },
	{ "run", HISTORY, 0, read_word, FIELD(run), "a string, not empty" },
	{ "paths", HISTORY, 0, read_paths, FIELD(paths), "a list of paths, not empty" },
	{ "force", UNDO | ACCEPT, 0, read_switch, FIELD(force), "true or false" },
	{ "diff", CHANGES, 0, read_switch, FIELD(diff), "true or false" },
	{ "held", CHANGES, 0, read_switch, FIELD(held), "true or false" },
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
			 "there is no method \"%.100s\". There are run, fetch, explain, cancel, "
			 "changes, undo and accept, and those of sessions: see osabox-socket(7).",
			 name);
}

bool
call_is_for_changes(const struct call *call)
{
	return HISTORY & 1 << call->method;
}

bool
call_is_for_sessions(const struct call *call)
{
	return call->method >= METHOD_SESSION_START;
}

/* A session's process is a copy of the worker that starts it, which must hold nothing else. */
bool
call_shares_worker(const struct call *call)
{
	return call->method == METHOD_RUN || call->method > METHOD_SESSION_START;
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
check_job(const struct call *call, json_t *parameters)
{
	static const char *const foreground_only[] = { "stdin", "stdin_base64", "max_output",
						       "keep_tail" };

	if (call->tty && !call->background)
		return error_set(-EINVAL, "`tty` needs `background`. Set both.");
	if (call->background && call->stream)
		return error_set(-EINVAL, "`stream` does not go with `background`. Use job.read.");
	FOR_EACH(name, foreground_only)
		if (call->background && is_given(parameters, *name))
			return error_set(-EINVAL,
					 "`%s` does not go with `background`. Use job.write and "
					 "job.read.",
					 *name);
	return 0;
}

static int
check_data(const struct call *call, json_t *parameters)
{
	int given = is_given(parameters, "data") + is_given(parameters, "data_base64");

	if (given > 1 || (given == 0 && call->method == METHOD_FILE_WRITE))
		return error_set(-EINVAL, "give exactly one of `data` and `data_base64`.");
	if (given == 0 && call->method == METHOD_JOB_WRITE && !call->close)
		return error_set(-EINVAL, "job.write needs `data`, `data_base64` or `close`.");
	if (call->length != LIMIT_NONE && call->length > CALL_FILE_MAX)
		return error_set(-EINVAL, "`length` may be %d at most. Read the file in pieces.",
				 CALL_FILE_MAX);
	return 0;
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
	if (commands > 1 || (commands == 0 && ((RUN | EXEC) & 1 << call->method)))
		return error_set(-EINVAL, "give exactly one of `argv` and `command`.");
	if (call_is_for_changes(call) && !call->run && !call->request.session)
		return error_set(-EINVAL, "%s needs `run`, the id in a result, or `session`.",
				 method_names[call->method]);
	if (is_given(parameters, "stdin") && is_given(parameters, "stdin_base64"))
		return error_set(-EINVAL, "give only one of `stdin` and `stdin_base64`.");
	if (call->max_output != LIMIT_NONE && call->max_output > MOST_OUTPUT && !call->stream)
		return error_set(-EINVAL, "`max_output` may be %d at most. For more, set `stream`.",
				 MOST_OUTPUT);
	if (call->keep_tail > MOST_OUTPUT)
		return error_set(-EINVAL, "`keep_tail` may be %d at most.", MOST_OUTPUT);
	TRY(check_job(call, parameters));
	return check_data(call, parameters);
}

/* A read asks for one byte more than it gives, to learn whether the file ends. */
static void
choose_file_command(struct call *call)
{
	struct arena *arena = &call->arena;
	struct strings *argv = &call->request.argv;
	bool reads = call->method == METHOD_FILE_READ;

	strings_add(arena, argv, PLAN_FILE_TOOL);
	strings_add(arena, argv, reads ? "read" : "write");
	strings_add(arena, argv, call->path);
	if (reads) {
		strings_add(arena, argv, arena_printf(arena, "%" PRIu64, call->offset));
		strings_add(arena, argv,
			    arena_printf(arena, "%" PRIu64, MIN(call->length, CALL_FILE_MAX) + 1));
		call->max_output = CALL_FILE_MAX + 1;
	} else if (call->mode != LIMIT_NONE) {
		strings_add(arena, argv, arena_printf(arena, "%" PRIo64, call->mode));
	}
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
	if (call->path)
		choose_file_command(call);
	if (call->idle_ms != LIMIT_NONE)
		request->idle = arena_printf(&call->arena, "%" PRIu64 "ms", call->idle_ms);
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
	call->timeout_ms = call->max_output = call->idle_ms = LIMIT_NONE;
	call->length = call->mode = LIMIT_NONE;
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
