#include "gateway/hook/hook.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "run/session/client.h"

#define CALL_BYTES_MAX ((size_t)16 << 20)
#define DEADLINE_S 20
#define CLI_TIMEOUT_S 60

struct hook_format {
	const char *name, *event;
	const char *matcher;          /* the tools that run commands, with "|" between them */
	const char *foreign_shell;    /* one of them that does not quote as sh does */
	const char *project_variable; /* where the user started the CLI */
	const char *server_variable;  /* which it sets for its MCP servers */
	const char *settings;         /* its directory in a project */
	const char *directory_key;    /* an argument of the tool, from the CLI's cwd */
	const char *reply_key;
	const char *on_failure;
	int timeout;
};

static const struct hook_format formats[] = {
	{ .name = "claude-code",
	  .event = "PreToolUse",
	  .matcher = "Bash|Monitor|PowerShell",
	  .foreign_shell = "PowerShell",
	  .project_variable = "CLAUDE_PROJECT_DIR",
	  .server_variable = "CLAUDECODE",
	  .settings = ".claude",
	  .reply_key = "updatedInput",
	  .on_failure = "block",
	  .timeout = CLI_TIMEOUT_S },
	{ .name = "gemini",
	  .event = "BeforeTool",
	  .matcher = "run_shell_command",
	  .project_variable = "GEMINI_PROJECT_DIR",
	  .server_variable = "GEMINI_CLI",
	  .settings = ".gemini",
	  .directory_key = "dir_path",
	  .reply_key = "tool_input",
	  .timeout = CLI_TIMEOUT_S * 1000 },
};

int
hook_find_format(const char *name, const struct hook_format **format)
{
	FOR_EACH(each, formats) {
		if (same(each->name, name)) {
			*format = each;
			return 0;
		}
	}
	return error_set(-EINVAL,
			 "write `osabox hook claude-code` or `osabox hook gemini`, with any "
			 "options after that.");
}

static bool
is_plain(const char *word)
{
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("-_./:", *at))
			return false;
	return *word;
}

/*
 * Gemini CLI replaces $NAME in its settings, whatever quotes are around it. So `in_settings`, a
 * pair of quotes parts each $ from what follows.
 */
static const char *
quote(struct arena *arena, const char *word, bool in_settings)
{
	AUTO_FREE char *quoted = text_quote(word, in_settings ? "$" : "");

	return is_plain(word) ? word : arena_copy(arena, quoted);
}

/* By its full path, since the CLI's PATH may lead into the project. */
static int
quote_self(struct arena *arena, bool in_settings, const char **self)
{
	AUTO_FREE char *path = realpath("/proc/self/exe", NULL);

	if (!path)
		return error_set(-errno, "cannot find this program in /proc: %m.");
	*self = quote(arena, arena_copy(arena, path), in_settings);
	return 0;
}

int
hook_make_config(const struct hook_format *format, const struct strings *options, json_t **config)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *line;

	TRY(quote_self(&arena, true, &line));
	line = arena_printf(&arena, "%s hook %s", line, format->name);
	FOR_EACH_IN(word, *options)
		line = arena_printf(&arena, "%s %s", line, quote(&arena, *word, true));
	/* This blocks the command even if the program has crashed, or is gone. */
	line = arena_printf(&arena, "%s || exit %d", line, HOOK_EXIT_BLOCK);
	*config = json_pack("{s:{s:[{s:s, s:[{s:s, s:s, s:i, s:s*}]}]}}", "hooks", format->event,
			    "matcher", format->matcher, "hooks", "type", "command", "command", line,
			    "timeout", format->timeout, "onFailure", format->on_failure);
	return *config ? 0 : error_set(-EILSEQ, "an option is not UTF-8, which JSON needs.");
}

static void
block_late(UNUSED int number)
{
	static const char text[] = "osabox: the hook took too long, so the command is blocked. "
				   "Try it again.\n";
	UNUSED ssize_t written = write(STDERR_FILENO, text, sizeof(text) - 1);

	_exit(HOOK_EXIT_BLOCK);
}

void
hook_start_deadline(void)
{
	signal(SIGALRM, block_late);
	alarm(DEADLINE_S);
}

static int
refuse_call(const struct hook_format *format, const char *fault)
{
	return error_set(-EINVAL,
			 "the input is not a %s call of %s: %s. `osabox hook %s --print-config` "
			 "prints the settings for this hook.",
			 format->event, format->name, fault, format->name);
}

static bool
runs_commands(struct arena *arena, const struct hook_format *format, const char *tool)
{
	for (char *rest = arena_copy(arena, format->matcher); rest;)
		if (same(strsep(&rest, "|"), tool))
			return true;
	return false;
}

static int
take_call(struct arena *arena, json_t *root, struct hook_call *call)
{
	const struct hook_format *format = call->format;
	const char *event, *tool, *conversation, *cwd;
	json_error_t error;
	json_t *input;

	if (json_unpack_ex(root, &error, 0, "{s:s, s:s}", "hook_event_name", &event, "tool_name",
			   &tool) < 0)
		return refuse_call(format, error.text);
	if (!same(event, format->event))
		return refuse_call(format, "it is of another event");
	if (!runs_commands(arena, format, tool))
		return 0;
	if (format->foreign_shell && same(tool, format->foreign_shell))
		return error_set(-ENOTSUP, "%s cannot be sent into the sandbox. Use Bash.", tool);
	if (json_unpack_ex(root, &error, 0, "{s:s, s:s, s:o}", "session_id", &conversation, "cwd",
			   &cwd, "tool_input", &input) < 0 ||
	    json_unpack_ex(input, &error, 0, "{s:s}", "command", &call->command) < 0)
		return refuse_call(format, error.text);
	if (cwd[0] != '/')
		return refuse_call(format, "its cwd is not a full path");
	call->conversation = arena_copy(arena, conversation);
	call->cwd = arena_copy(arena, cwd);
	call->input = json_incref(input);
	return 0;
}

int
hook_read_call(struct arena *arena, int fd, struct hook_call *call)
{
	AUTO_BUFFER struct buffer text = { .limit = CALL_BYTES_MAX, .bulk = true };
	AUTO_JSON json_t *root = NULL;
	int status = buffer_read_all(&text, fd);
	json_error_t error;

	if (status < 0)
		return error_set(status, "cannot read a tool call of at most %zu bytes: %m.",
				 CALL_BYTES_MAX);
	root = json_loadb(buffer_bytes(&text), buffer_length(&text), JSON_REJECT_DUPLICATES,
			  &error);
	if (!root && json_error_code(&error) == json_error_null_character)
		return error_set(-EINVAL, "a command cannot hold a NUL. Write it with printf.");
	return root ? take_call(arena, root, call) : refuse_call(call->format, error.text);
}

void
hook_free_call(struct hook_call *call)
{
	json_decref(call->input);
}

/* A model can move its CLI's cwd, and that must not move the walls of a session. */
static const char *
guess_project(struct arena *arena, const struct hook_call *call, const char *session)
{
	AUTO_JSON json_t *running = NULL;
	const char *workdir;

	session_ask(session, ASK_DESCRIBE, &(struct session_question){ 0 }, -1, &running, NULL);
	workdir = json_get_text(running, "workdir");
	return workdir ? arena_copy(arena, workdir) : call->cwd;
}

/* If we cannot make it, nor can a command, unless it is the owner and changes the mode. */
static int
guard_settings_in(struct arena *arena, const char *directory, const char *name,
		  struct request *request)
{
	const char *path = arena_printf(arena, "%s/%s", directory, name);
	int status = mkdir(path, 0777) < 0 ? -errno : 0;
	struct stat parent;

	if (status == -EROFS ||
	    (status == -EACCES && stat(directory, &parent) == 0 && parent.st_uid != geteuid()))
		return 0;
	if (status < 0 && status != -EEXIST)
		return error_set(
			status, "cannot make %s, to keep commands out of it: %m. Make it yourself.",
			path);
	strings_add(arena, &request->settings, path);
	return 0;
}

/*
 * Settings in the project, or at the top of its repository, can turn this hook off or add another.
 * Claude Code reads them as soon as they change, which is before `hold` takes them out.
 */
static int
guard_settings(struct arena *arena, const char *name, struct request *request)
{
	AUTO_FREE char *directory = getcwd(NULL, 0);

	if (!directory)
		return error_set(-errno,
				 "cannot find the project's path: %m. Start the agent again.");
	TRY(guard_settings_in(arena, directory, name, request));
	for (char *slash; (slash = strrchr(directory, '/')) > directory;) {
		*slash = '\0';
		if (access(arena_printf(arena, "%s/.git", directory), F_OK) == 0)
			TRY(guard_settings_in(arena, directory, name, request));
	}
	return 0;
}

int
hook_guard_client(struct arena *arena, struct request *request)
{
	FOR_EACH(format, formats)
		if (getenv(format->server_variable))
			TRY(guard_settings(arena, format->settings, request));
	return 0;
}

int
hook_enter_project(struct arena *arena, const struct hook_call *call, struct request *request)
{
	const char *project = getenv(call->format->project_variable);
	uint64_t hash = hash_text(hash_text(HASH_START, call->conversation), project ?: "");

	if (!request->session)
		request->session =
			arena_printf(arena, "%s-%012" PRIx64, call->format->name, hash >> 16);
	if (!project)
		project = guess_project(arena, call, request->session);
	if (chdir(project) < 0)
		return error_set(-errno, "cannot enter the project %s: %m. Start the agent again.",
				 project);
	return guard_settings(arena, call->format->settings, request);
}

/* What the model has named is resolved only inside the walls. */
static const char *
choose_directory(struct arena *arena, const struct hook_call *call, const struct request *request)
{
	const char *key = call->format->directory_key;
	const char *named = key ? json_get_text(call->input, key) : NULL;
	AUTO_FREE char *real = realpath(call->cwd, NULL);
	const char *start = real ?: call->cwd;

	if (request->chdir || request->no_workdir)
		start = request->chdir ?: "/tmp";
	if (!named || !*named)
		return arena_copy(arena, start);
	return named[0] == '/' ? named : arena_printf(arena, "%s/%s", start, named);
}

int
hook_make_reply(const struct hook_call *call, const struct request *request, json_t **reply)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_JSON json_t *input = must(json_copy(call->input));
	const char *self, *line;

	TRY(quote_self(&arena, false, &self));
	line = arena_printf(&arena,
			    "%s session exec %s --for-model --chdir %s -- /bin/bash -c -- %s", self,
			    quote(&arena, request->session, false),
			    quote(&arena, choose_directory(&arena, call, request), false),
			    quote(&arena, call->command, false));
	if (strlen(line) > COMMAND_ARGUMENT_MAX)
		return error_set(-E2BIG,
				 "the command has %zu bytes once it is quoted, and Linux takes %d. "
				 "Split it, or put it in a file and run that.",
				 strlen(line), COMMAND_ARGUMENT_MAX);
	if (json_object_set_new(input, "command", json_string(line)) < 0)
		return error_set(-EILSEQ, "the path of the directory or of Osabox is not UTF-8, "
					  "which JSON needs. Rename it.");
	*reply = must(json_pack("{s:{s:s, s:O}}", "hookSpecificOutput", "hookEventName",
				call->format->event, call->format->reply_key, input));
	return 0;
}
