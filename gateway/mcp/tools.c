/*
 * Whatever touches a file or the network is a job of the session, and so is done from inside the
 * walls. The session remembers how much of a job's output has been given, so a worker keeps
 * nothing.
 */
#include "gateway/mcp/tools.h"

#include <inttypes.h>

#include "base/text.h"
#include "gateway/mcp/elicit.h"
#include "gateway/mcp/excerpt.h"
#include "run/session/client.h"
#include "workspace/history.h"

#define LOOK_MS 200 /* between looks for a cancellation */
#define PROGRESS_MS 1000
#define LAST_WAIT_MS 3000    /* for a command, once the client's input has ended */
#define AFTER_ANSWER_MS 3000 /* the least for which a call goes on after its user has answered */
#define OWN_TIMEOUT "2m"     /* of the jobs for files and fetch */
#define PIECE (256 << 10)    /* of a file, for one write to its job */
#define PIECE_PAUSE_US 5000
#define PATHS_SHOWN 100 /* of each list */
#define READ_LEAST 4    /* bytes, so that any character fits */

struct work {
	struct tool_call *call;
	const char *session;
	struct arena arena;
	json_t *fields; /* the structured result */
	bool failed;

	const char *job;
	struct excerpt output;
	uint64_t read_to, bytes_read; /* of its output in this call, dropped bytes included */
	json_t *result;               /* the job's, once it has ended */
	uint64_t began_at, yield_at, reported_at;

	struct elicit elicit;
	uint64_t looked_at;   /* for requests that wait */
	json_t *resumed;      /* the state of a call that is repeated with its user's answer */
	json_t *interruption; /* the result, if it asks for such an answer */
};

static uint64_t
count_of(const json_t *object, const char *name, uint64_t otherwise)
{
	const json_t *value = json_object_get(object, name);

	return value ? (uint64_t)json_number_value(value) : otherwise;
}

static bool
is_set(const json_t *object, const char *name)
{
	return json_is_true(json_object_get(object, name));
}

static void
put(struct work *work, const char *name, json_t *value)
{
	json_object_set_new(work->fields, name, value);
}

static void
tell(struct work *work, const char *sentence)
{
	const char *before = json_get_text(work->fields, "message");

	if (before && sentence && *sentence)
		sentence = arena_printf(&work->arena, "%s %s", before, sentence);
	if (sentence && *sentence)
		put(work, "message", json_from_text(sentence));
}

/* An object answers a question of ours. Any other line says that the client's input has ended. */
static void
hear_line(struct work *work, const char *line, size_t length)
{
	AUTO_JSON json_t *response = json_loadb(line, length, JSON_ALLOW_NUL, NULL);

	if (!json_is_object(response)) {
		work->yield_at = MIN(work->yield_at, clock_deadline(LAST_WAIT_MS));
		work->call->can_ask = false;
	} else if (elicit_hear(&work->elicit, response) < 0) {
		tell(work, error_text());
		work->call->can_ask = false;
	} else if (work->yield_at != CLOCK_NEVER) {
		work->yield_at = MAX(work->yield_at, clock_deadline(AFTER_ANSWER_MS));
	}
}

/* Returns false if the call is cancelled. */
static bool
hear_connection(struct work *work)
{
	struct rpc_peer *connection = &work->call->connection;
	ssize_t got = buffer_read(&connection->in, connection->fd);

	for (size_t length; (length = rpc_line(connection)) > 0; rpc_drop(connection, length))
		hear_line(work, buffer_bytes(&connection->in), length);
	return got > 0 || got == -EAGAIN;
}

/* Returns -EINPROGRESS if the call must end so that the user can be asked. */
static int
attend_to_approvals(struct work *work)
{
	struct tool_call *call = work->call;

	if (work->result || call->tool == TOOL_READ_FILE || call->tool == TOOL_WRITE_FILE ||
	    clock_now_ms() < work->looked_at + LOOK_MS)
		return 0;
	work->looked_at = clock_now_ms();
	elicit_look(&work->elicit, &call->connection);
	if (!work->elicit.waiting || !call->can_ask)
		return 0;
	if (!call->stateless) {
		elicit_ask(&work->elicit, &call->connection);
		return 0;
	}
	work->interruption = elicit_interrupt(&work->elicit,
					      json_pack("{ss so sO*}", "job", work->job, "output",
							excerpt_text(&work->output), "message",
							json_object_get(work->fields, "message")));
	return error_set(-EINPROGRESS, "the user is being asked.");
}

/* The job of a repeated call is running already. */
static int
resume_job(struct work *work)
{
	const char *output = json_get_text(work->resumed, "output");

	work->job = json_get_text(work->resumed, "job");
	if (!work->job || !output)
		return error_set(-EINVAL, "`requestState` is not one that this server gave.");
	excerpt_add(&work->output, 0, output, strlen(output));
	tell(work, json_get_text(work->resumed, "message"));
	return 0;
}

static void
report_progress(struct work *work)
{
	struct tool_call *call = work->call;
	uint64_t now = clock_now_ms(), seconds = (now - work->began_at) / 1000;

	if (!call->progress_token || now < work->reported_at + PROGRESS_MS)
		return;
	work->reported_at = now;
	rpc_queue(&call->connection, WORKER_OTHER,
		  rpc_request(NULL, "notifications/progress",
			      json_pack("{sO sI ss}", "progressToken", call->progress_token,
					"progress", (json_int_t)seconds, "message",
					arena_printf(&work->arena, "running for %" PRIu64 " s",
						     seconds))));
	rpc_flush(&call->connection);
}

static int
kill_job(struct work *work)
{
	const struct session_question question = { .job = work->job, .control = REQUEST_CANCEL };

	return session_ask(work->session, ASK_CONTROL_JOB, &question, -1, NULL, NULL);
}

static int
write_job(struct work *work, const char *bytes, size_t length, bool close)
{
	const struct session_question question = { .job = work->job,
						   .data = { bytes, length },
						   .close = close };

	return session_ask(work->session, ASK_WRITE, &question, -1, NULL, NULL);
}

static int
read_job(struct work *work, uint64_t wait_ms)
{
	const struct session_question question = { .job = work->job,
						   .after = SESSION_UNREAD,
						   .wait_ms = wait_ms };
	AUTO_BUFFER struct buffer data = { .limit = SIZE_MAX / 4, .bulk = true };
	AUTO_JSON json_t *reply = NULL;

	TRY(session_ask(work->session, ASK_READ, &question, -1, &reply, &data));
	excerpt_add(&work->output, count_of(reply, "dropped", 0), buffer_bytes(&data),
		    buffer_length(&data));
	work->read_to = count_of(reply, "next", 0);
	work->bytes_read += count_of(reply, "dropped", 0) + buffer_length(&data);
	if (json_is_object(json_object_get(reply, "result")))
		work->result = json_incref(json_object_get(reply, "result"));
	return is_set(reply, "more");
}

/* A cancelled call takes along a job that it started, and leaves another's output for the next. */
static int
cancel(struct work *work)
{
	const struct session_question question = { .job = work->job,
						   .after = work->read_to - work->bytes_read };

	if (work->call->tool != TOOL_WRITE_STDIN)
		kill_job(work);
	else if (work->bytes_read > 0)
		session_ask(work->session, ASK_UNREAD, &question, -1, NULL, NULL);
	return error_set(-ECANCELED, "the call was cancelled.");
}

/* Until the job ends, or it is time to yield and the user is not being asked. */
static int
await_job(struct work *work)
{
	bool is_asking = false;
	int more;

	do {
		uint64_t left = work->yield_at - MIN(work->yield_at, clock_now_ms());

		if (!hear_connection(work))
			return cancel(work);
		report_progress(work);
		TRY(more = read_job(work, is_asking ? LOOK_MS : MIN(left, LOOK_MS)));
		TRY(attend_to_approvals(work));
		is_asking = work->elicit.id && work->call->can_ask;
	} while (!work->result && (more || is_asking || clock_now_ms() < work->yield_at));
	return hear_connection(work) ? 0 : cancel(work);
}

/* `words` ends with NULL. */
static int
start_job(struct work *work, const char *const *words, const char *timeout)
{
	const json_t *arguments = work->call->arguments;
	const char *directory = json_get_text(arguments, "workdir");
	struct request request = { .chdir = directory && *directory ? directory : NULL,
				   .for_model = true,
				   .limits[LIMIT_TIMEOUT] = timeout };
	AUTO_JSON json_t *reply = NULL;

	if (work->call->resumes)
		return resume_job(work);
	for (; *words; words++)
		strings_add(&work->arena, &request.argv, *words);
	TRY(session_start_job(work->session, &request, is_set(arguments, "tty"), &reply));
	work->job = arena_copy(&work->arena, json_get_text(reply, "job"));
	return 0;
}

/* One commit changes so many of git's own files that they would crowd out the others. */
static void
fold_git(json_t *lists)
{
	static const char *const names[] = { "added", "modified", "deleted" };

	FOR_EACH(name, names) {
		json_t *list = json_object_get(lists, *name);
		size_t count = json_array_size(list);

		for (size_t index = count; index-- > 0;)
			if (starts_with(json_string_value(json_array_get(list, index)), ".git/"))
				json_array_remove(list, index);
		if (json_array_size(list) < count)
			json_array_insert_new(list, 0, json_string(".git/..."));
	}
}

static void
shorten_lists(json_t *lists)
{
	const char *name;
	json_t *list;
	bool truncated = is_set(lists, "truncated");

	fold_git(lists);
	json_object_foreach(lists, name, list)
		for (; json_array_size(list) > PATHS_SHOWN; truncated = true)
			json_array_remove(list, json_array_size(list) - 1);
	json_object_set_new(lists, "truncated", json_boolean(truncated));
}

/* Takes from the job's result what a model needs. The rest tells of the host. */
static void
take_result(struct work *work, bool with_changes)
{
	json_t *changes = json_object_get(work->result, "changes");

	work->failed = count_of(work->result, "exit_code", 0) != 0;
	json_object_set(work->fields, "hints", json_object_get(work->result, "hints"));
	if (json_array_size(json_object_get(work->result, "sources")) > 0)
		json_object_set(work->fields, "sources", json_object_get(work->result, "sources"));
	tell(work, json_get_text(work->result, "message"));
	if (!with_changes)
		return;
	json_object_set(work->fields, "held", json_object_get(work->result, "held"));
	if (json_is_object(changes)) {
		shorten_lists(changes);
		json_object_set(work->fields, "changes", changes);
		put(work, "id", json_string(work->job));
	}
}

static int
follow_command(struct work *work, uint64_t default_ms)
{
	uint64_t wait_ms = count_of(work->call->arguments, "yield_time_ms", default_ms);
	int status;

	work->yield_at = clock_deadline(MIN(wait_ms, TOOL_WAIT_MAX_MS));
	status = await_job(work);
	put(work, "output", excerpt_text(&work->output));
	TRY(status);
	if (work->result) {
		json_object_set(work->fields, "exit_code",
				json_object_get(work->result, "exit_code"));
		take_result(work, true);
	} else {
		put(work, "job", json_string(work->job));
		if (work->elicit.waiting)
			tell(work, "a request waits for approval. Ask the user to run `osaboxctl "
				   "approvals` in a terminal.");
	}
	return 0;
}

static int
exec_command(struct work *work)
{
	const char *text = json_get_text(work->call->arguments, "cmd");
	const char *words[] = { catalog_shell(work->call->sandbox), "-c", "--", text, NULL };

	if (strlen(text) > COMMAND_ARGUMENT_MAX)
		return error_set(-E2BIG,
				 "`cmd` has %zu bytes, and Linux takes %d. Put it in a file with "
				 "write_file, and run that.",
				 strlen(text), COMMAND_ARGUMENT_MAX);
	TRY(start_job(work, words, work->call->request->limits[LIMIT_TIMEOUT]));
	return follow_command(work, TOOL_WAIT_DEFAULT_MS);
}

/* A job that takes no more input may still have output and a result to give. */
static int
write_stdin(struct work *work)
{
	const json_t *arguments = work->call->arguments;
	size_t length = json_string_length(json_object_get(arguments, "chars"));
	int status = 0;

	work->job = json_get_text(arguments, "job");
	if (work->call->resumes)
		status = resume_job(work);
	else if (length > 0 || is_set(arguments, "close"))
		status = write_job(work, json_get_text(arguments, "chars"), length,
				   is_set(arguments, "close"));
	if (status == -EPIPE)
		tell(work, error_text());
	else
		TRY(status);
	if (is_set(arguments, "kill"))
		TRY(kill_job(work));
	return follow_command(work, length > 0 ? TOOL_WAIT_TYPED_MS : TOOL_WAIT_DEFAULT_MS);
}

/* For a job of one of Osabox's own programs. If it fails, its output says why. */
static int
await_program(struct work *work)
{
	TRY(await_job(work));
	if (!work->result) {
		kill_job(work);
		return error_set(-ETIMEDOUT, "the client's input ended before this call did.");
	}
	take_result(work, work->call->tool == TOOL_WRITE_FILE);
	if (work->failed && work->call->tool != TOOL_FETCH) {
		AUTO_JSON json_t *said = excerpt_text(&work->output);
		const char *text = json_string_value(said);

		text += starts_with(text, RPC_SPEAKER) ? strlen(RPC_SPEAKER) : 0;
		tell(work, arena_copy_bytes(&work->arena, text, strcspn(text, "\n")));
	}
	return 0;
}

static bool
is_text(const char *bytes, size_t length)
{
	return !memchr(bytes, '\0', length) && text_is_utf8(bytes, length);
}

/* It asks for one byte more than it gives, to learn whether the file ends. */
static int
read_file(struct work *work)
{
	const char *path = json_get_text(work->call->arguments, "path"), *bytes;
	uint64_t offset = count_of(work->call->arguments, "offset", 0);
	size_t most = MAX(work->output.most, READ_LEAST), length, partial;
	const char *words[] = { PLAN_FILE_TOOL,
				"read",
				path,
				arena_printf(&work->arena, "%" PRIu64, offset),
				arena_printf(&work->arena, "%zu", most + 1),
				NULL };

	work->output = excerpt_of(2 * MAX(most + 1, ERROR_TEXT_MAX)); /* all fits in its start */
	TRY(start_job(work, words, OWN_TIMEOUT));
	TRY(await_program(work));
	if (work->failed)
		return 0;
	bytes = buffer_bytes(&work->output.start);
	length = buffer_length(&work->output.start);
	partial = offset > 0 ? text_partial_start(bytes, length) : 0;
	length = length > most ? partial + text_whole_length(bytes + partial, most - partial)
			       : length;
	if (!is_text(bytes + partial, length - partial))
		return error_set(-EILSEQ,
				 "%.400s is binary, or not UTF-8. Look at it with a command, such "
				 "as od, base64 or iconv.",
				 path);
	put(work, "content", json_stringn(bytes + partial, length - partial));
	if (length < buffer_length(&work->output.start)) {
		offset += length;
		put(work, "next_offset", json_integer((json_int_t)offset));
		tell(work,
		     arena_printf(&work->arena,
				  "the file is longer, and is cut here. Read on with `offset` "
				  "%" PRIu64 ", or search it with a command.",
				  offset));
	}
	return 0;
}

static int
write_file(struct work *work)
{
	const char *path = json_get_text(work->call->arguments, "path");
	const json_t *content = json_object_get(work->call->arguments, "content");
	size_t length = json_string_length(content), sent = 0;
	int status;

	work->output = excerpt_of(2 * (size_t)ERROR_TEXT_MAX);
	TRY(start_job(work, (const char *[]){ PLAN_FILE_TOOL, "write", path, NULL }, OWN_TIMEOUT));
	do {
		size_t piece = MIN(length - sent, PIECE);

		status = write_job(work, json_string_value(content) + sent, piece,
				   sent + piece == length);
		if (status == -ENOBUFS)
			usleep(PIECE_PAUSE_US);
		else
			sent += piece;
	} while (status == -ENOBUFS || (status == 0 && sent < length));
	if (status < 0 && status != -EPIPE) { /* with that, the job says what is wrong */
		kill_job(work);
		return status;
	}
	TRY(await_program(work));
	if (!work->failed && json_array_size(json_object_get(work->fields, "held")) == 0)
		tell(work, arena_printf(&work->arena, "wrote %zu bytes to %s.", length, path));
	return 0;
}

static int
fetch(struct work *work)
{
	const char *url = json_get_text(work->call->arguments, "url");
	const struct buffer *start = &work->output.start;

	TRY(start_job(work, (const char *[]){ PLAN_TOOLS "/fetch", "--", url, NULL }, OWN_TIMEOUT));
	TRY(await_program(work));
	if (memchr(buffer_bytes(start), '\0', buffer_length(start)))
		return error_set(-EILSEQ, "the answer is binary. Save it with the command "
					  "`fetch -o FILE URL`.");
	put(work, "output", excerpt_text(&work->output));
	return 0;
}

/* A session with no agent would publish any port, since it takes its client for a person. */
static int
check_port(const json_t *sandbox, uint64_t port)
{
	const json_t *range;
	uint16_t first, last;
	size_t index;

	json_array_foreach(json_object_get(sandbox, "publish"), index, range)
		if (units_parse_ports(json_string_value(range), &first, &last) == 0 &&
		    port >= first && port <= last)
			return 0;
	return error_set(-EPERM,
			 "no grant allows publishing port %" PRIu64 ". Use one that this tool's "
			 "description names, or ask the user to add it to a grant's `publish`.",
			 port);
}

/* It takes the same port on the host, or else any. */
static int
publish_port(struct work *work)
{
	uint64_t port = count_of(work->call->arguments, "port", 0), host_port = 0;
	struct session_question question = { .port = port, .host_port = port };
	AUTO_JSON json_t *reply = NULL;
	const json_t *each;
	size_t index;

	TRY(check_port(work->call->sandbox, port));
	json_array_foreach(json_object_get(work->call->sandbox, "published"), index, each)
		if (count_of(each, "port", 0) == port)
			host_port = count_of(each, "host_port", 0);
	if (!host_port &&
	    session_ask(work->session, ASK_PUBLISH, &question, -1, &reply, NULL) < 0) {
		question.host_port = 0;
		TRY(session_ask(work->session, ASK_PUBLISH, &question, -1, &reply, NULL));
	}
	host_port = count_of(reply, "host_port", host_port);
	put(work, "host_port", json_integer((json_int_t)host_port));
	put(work, "address", json_sprintf("127.0.0.1:%" PRIu64, host_port));
	return 0;
}

/*
 * Whether the query means a command of this session, in this work directory. An accept or an undo
 * is no command: to undo one of those could put a held file in place.
 */
static int
find_command(const struct history_query *query)
{
	const struct history_query all = { .directory = query->directory };
	AUTO_JSON json_t *history = NULL;
	const json_t *run;
	size_t index;

	TRY(history_list(&all, &history));
	json_array_foreach(json_object_get(history, "runs"), index, run)
		if (same(json_get_text(run, "kind"), "run") && json_get_text(run, "session") &&
		    same(json_get_text(run, "session"), query->session) &&
		    strcmp(json_get_text(run, "time"), query->since) >= 0 &&
		    (!query->run || same(json_get_text(run, "id"), query->run)))
			return 1;
	if (query->run)
		return error_set(-ENOENT,
				 "no command of this session has the id \"%.80s\". Give the `id` "
				 "of a result, or none.",
				 query->run);
	return 0;
}

/* No diff is offered: it is made outside the walls, and could show a hidden file. */
static int
use_history(struct work *work)
{
	static const char *const lists[] = { "added", "modified",  "deleted",  "skipped",
					     "held",  "conflicts", "truncated" };
	struct history_query query = { .directory = json_get_text(work->call->sandbox, "workdir"),
				       .run = json_get_text(work->call->arguments, "id"),
				       .session = work->session,
				       .since = work->call->since,
				       .paths_max = RESULT_PATHS_MAX,
				       .spares_hidden = true };
	AUTO_JSON json_t *reply = NULL;
	const json_t *path;
	size_t index;
	int found;

	json_array_foreach(json_object_get(work->call->arguments, "paths"), index, path)
		strings_add(&work->arena, &query.paths, json_string_value(path));
	if (json_object_get(work->call->arguments, "paths") && query.paths.count == 0)
		return error_set(-EINVAL, "`paths` is empty. Name some, or leave it out for all.");
	TRY(found = find_command(&query));
	if (!found)
		reply = must(json_pack("{s[] s[] s[]}", "added", "modified", "deleted"));
	else if (work->call->tool == TOOL_UNDO_CHANGES)
		TRY(history_undo(&query, &reply));
	else
		TRY(history_changes(&query, &reply));
	fold_git(reply);
	FOR_EACH(name, lists)
		json_object_set(work->fields, *name, json_object_get(reply, *name));
	work->failed = json_array_size(json_object_get(reply, "conflicts")) > 0;
	return 0;
}

static void
add_lists(struct buffer *text, const json_t *lists)
{
	static const char *const headings[][2] = {
		{ "added", "added" },
		{ "modified", "modified" },
		{ "deleted", "deleted" },
		{ "skipped", "not restorable" },
		{ "conflicts", "changed since, and left alone" },
		{ "held", "set aside until the user accepts them" },
	};

	FOR_EACH(heading, headings) {
		const json_t *list = json_object_get(lists, (*heading)[0]);
		AUTO_FREE char *paths = json_array_size(list) ? must(json_dumps(list, 0)) : NULL;

		if (paths)
			buffer_printf(text, "[%s: %s]\n", (*heading)[1], paths);
	}
	if (is_set(lists, "truncated"))
		buffer_printf(text, "[these lists are cut short]\n");
}

/* The same as the structured result, since some clients show a model only one of the two. */
static json_t *
render(const json_t *fields)
{
	AUTO_BUFFER struct buffer text = { .limit = SIZE_MAX / 4 };
	const char *body =
		json_get_text(fields, json_object_get(fields, "output") ? "output" : "content");
	const char *message = json_get_text(fields, "message");
	const json_t *hint;
	size_t index;

	if (json_object_get(fields, "exit_code"))
		buffer_printf(&text, "[exit code %" PRIu64 "]\n", count_of(fields, "exit_code", 0));
	if (json_get_text(fields, "job"))
		buffer_printf(&text, "[still running as job %s: use write_stdin]\n",
			      json_get_text(fields, "job"));
	if (json_get_text(fields, "address"))
		buffer_printf(&text, "[published at %s]\n", json_get_text(fields, "address"));
	if (message)
		buffer_printf(&text, "[%s]\n", message);
	json_array_foreach(json_object_get(fields, "hints"), index, hint)
		if (!message || !strstr(message, json_get_text(hint, "message")))
			buffer_printf(&text, "[hint: %s]\n", json_get_text(hint, "message"));
	json_array_foreach(json_object_get(fields, "sources"), index, hint)
		buffer_printf(&text, "[narrowed by the source %s since %s]\n",
			      json_get_text(hint, "name"), json_get_text(hint, "time"));
	index = buffer_length(&text);
	add_lists(&text, json_object_get(fields, "changes"));
	if (buffer_length(&text) > index)
		buffer_printf(&text, "[id for undo_changes: %s]\n", json_get_text(fields, "id"));
	add_lists(&text, fields);
	if (!body || !*body)
		return json_from_text(buffer_length(&text) ? buffer_bytes(&text)
				      : body               ? "[empty]"
							   : "[no changes]");
	return must(json_sprintf("%s%s%s", body,
				 buffer_length(&text) && body[strlen(body) - 1] != '\n' ? "\n" : "",
				 buffer_bytes(&text)));
}

static json_t *
result_from(json_t *fields, bool failed)
{
	json_t *text = render(fields);

	return must(json_pack("{s[{ss so}] so sb}", "content", "type", "text", "text", text,
			      "structuredContent", fields, "isError", failed));
}

json_t *
tools_refuse(void)
{
	return result_from(must(json_pack("{so}", "message", json_from_text(error_text()))), true);
}

json_t *
tools_call(struct tool_call *call)
{
	static int (*const handlers[TOOL_COUNT])(struct work * work) = {
		[TOOL_EXEC_COMMAND] = exec_command,
		[TOOL_WRITE_STDIN] = write_stdin,
		[TOOL_READ_FILE] = read_file,
		[TOOL_WRITE_FILE] = write_file,
		[TOOL_FETCH] = fetch,
		[TOOL_PUBLISH_PORT] = publish_port,
		[TOOL_LIST_CHANGES] = use_history,
		[TOOL_UNDO_CHANGES] = use_history,
	};
	uint64_t most = count_of(call->arguments, "max_output", TOOL_OUTPUT_DEFAULT);
	struct work work = {
		.call = call,
		.session = call->request->session,
		.fields = must(json_object()),
		.output = excerpt_of(MIN(most, TOOL_OUTPUT_MAX)),
		.began_at = clock_now_ms(),
		.yield_at = CLOCK_NEVER,
	};

	work.reported_at = work.looked_at = work.began_at;
	work.elicit.run = json_get_text(call->sandbox, "id");
	if (call->resumes)
		work.resumed = elicit_resume(&work.elicit, call->parameters);
	tell(&work, call->news);
	if (handlers[call->tool](&work) < 0) {
		work.failed = true;
		tell(&work, error_text());
	}
	elicit_end(&work.elicit, &call->connection);
	json_decref(work.resumed);
	json_decref(work.result);
	excerpt_free(&work.output);
	arena_free(&work.arena);
	if (!work.interruption)
		return result_from(work.fields, work.failed);
	json_decref(work.fields);
	return work.interruption;
}
