/* osabox session: a sandbox that is kept from command to command. */
#include <signal.h>
#include <stdio.h>

#include "cli/options.h"
#include "cli/osabox/commands.h"
#include "cli/osabox/invocation.h"
#include "cli/osabox/run.h"
#include "cli/print.h"
#include "run/session/client.h"

#define FOLLOW_WAIT_MS 60000
#define LINGER_PAUSE_US 100000

/* A subcommand's arguments. Its operands come first, and `argv` then begins one before its options.
 */
struct arguments {
	const char *name, *operand;
	int argc, closed;
	char **argv;
	bool json, follow;
};

static const struct option_row json_row[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct arguments, json), "print JSON" },
};
static const struct option_row follow_row[] = {
	{ "--follow", NULL, OPTION_SWITCH, offsetof(struct arguments, follow),
	  "go on until the job ends" },
};

static int
parse_ports(const char *text, struct session_question *question)
{
	const char *colon = strchr(text, ':');
	uint16_t port, host_port = 0, last;
	AUTO_FREE char *host = must(strndup(text, colon ? (size_t)(colon - text) : SIZE_MAX));

	if (strchr(text, '-') || units_parse_ports(colon ? colon + 1 : text, &port, &last) < 0 ||
	    (!same(host, "0") && units_parse_ports(host, &host_port, &last) < 0))
		return error_set(
			-EINVAL,
			"cannot publish \"%s\". Write PORT or HOST_PORT:PORT, such as 8000 or "
			"9000:8000. The address is always 127.0.0.1.",
			text);
	*question = (struct session_question){ .port = port, .host_port = host_port };
	return 0;
}

static int
publish_one(const char *name, const char *ports, bool silent)
{
	struct session_question question;
	AUTO_JSON json_t *reply = NULL;

	TRY(parse_ports(ports, &question));
	TRY(session_ask(name, ASK_PUBLISH, &question, -1, &reply, NULL));
	if (!silent)
		printf("127.0.0.1:%d\n",
		       (int)json_integer_value(json_object_get(reply, "host_port")));
	return 0;
}

static int
publish(struct arguments *arguments)
{
	return publish_one(arguments->name, arguments->operand, false);
}

/*
 * A session that cannot have its ports is not left half made. A port that a source has taken away
 * is only left out, as a grant is: a hook comes here again before each command.
 */
int
session_start_with(struct invocation *invocation, const char *name, bool silent)
{
	struct session_spec spec = { invocation->request, invocation->policy,
				     .via = invocation->via };
	AUTO_JSON json_t *reply = NULL;
	const char *no_cgroup;
	const json_t *warning;
	size_t index;
	int is_new;

	FOR_EACH_IN(ports, invocation->publish)
		TRY(parse_ports(*ports, &(struct session_question){ 0 }));
	spec.request.session = name;
	TRY(is_new = session_start(&spec, &reply));
	FOR_EACH_IN(ports, invocation->publish) {
		int status = publish_one(name, *ports, silent);

		if (status == REQUEST_WITHDRAWN) {
			if (!invocation->quiet && (is_new || !silent))
				say("warning: %s", error_text());
		} else if (status < 0) {
			const char *why = arena_copy(&invocation->arena, error_text());

			if (is_new)
				session_stop(name);
			return error_set(status, "%s", why);
		}
	}
	json_array_foreach(json_object_get(reply, "warnings"), index, warning)
		if (is_new && !invocation->quiet)
			say("warning: %s", json_string_value(warning));
	no_cgroup = json_get_text(reply, "no_cgroup");
	if (no_cgroup && is_new && !silent && !invocation->quiet)
		say("warning: no cgroup, so limits are watched, not hard: %s", no_cgroup);
	return is_new;
}

static int
start(struct arguments *arguments)
{
	struct invocation invocation = { 0 };
	int status = invocation_parse(&invocation, INVOCATION_SESSION_START, arguments->argc,
				      arguments->argv);

	if (status == 0)
		status = session_start_with(&invocation, arguments->name, false);
	invocation_free(&invocation);
	return MIN(status, 0);
}

static int
exec_in_background(const char *name, const struct request *request)
{
	AUTO_JSON json_t *reply = NULL;

	if (request->result)
		return error_set(-EINVAL,
				 "--result cannot wait for a job in the background. Leave it out: "
				 "`osabox session jobs %s --json` has the result.",
				 name);
	TRY(session_start_job(name, request, false, &reply));
	puts(json_get_text(reply, "job"));
	return 0;
}

/*
 * The command may have made links in its work directory, which only the session knows. So the
 * path of --result may hold none at all.
 */
static int
exec_in_foreground(const struct arguments *arguments, const struct invocation *invocation,
		   int parsed)
{
	const struct request *request = &invocation->request;
	struct result_file file = RESULT_FILE_NONE;
	struct foreground foreground;
	struct run *run = &foreground.run;

	foreground_init(&foreground, arguments->closed);
	foreground.in_session = true;
	foreground.inherited.quiet = invocation->quiet;
	if (parsed < 0)
		job_refuse(&run->job);
	if (request->result && result_file_open(&file, &run->plan, request->result) < 0)
		job_refuse(&run->job);
	if (foreground_catch_signals(&foreground) < 0)
		job_refuse(&run->job);
	if (!run->job.result.message[0] && session_attach(run, arguments->name, request) == 0)
		foreground_exec(&foreground);
	run_report(&foreground, &file);
	session_keep_output(run, foreground.leftovers);
	run_free(run);
	return run->job.result.exit_code;
}

static int
exec(struct arguments *arguments)
{
	struct invocation invocation = { 0 };
	int status = invocation_parse(&invocation, INVOCATION_SESSION_EXEC, arguments->argc,
				      arguments->argv);

	if (status == 0 && invocation.background)
		status = exec_in_background(arguments->name, &invocation.request);
	else
		status = exec_in_foreground(arguments, &invocation, status);
	invocation_free(&invocation);
	return status;
}

static void
add_value(struct table *table, const json_t *value)
{
	AUTO_FREE char *text = print_quote_value(value);

	table_add(table, text);
}

static const char *
describe_state(struct arena *arena, const json_t *job)
{
	const json_t *result = json_object_get(job, "result");

	if (json_is_null(result))
		return "running";
	return arena_printf(arena, "%s %d%s", json_get_text(result, "outcome"),
			    (int)json_integer_value(json_object_get(result, "exit_code")),
			    json_is_true(json_object_get(job, "running")) ? ", children running"
									  : "");
}

static int
jobs(struct arguments *arguments)
{
	static const char *const headings[] = { "job", "started", "state", "command" };
	AUTO_ARENA struct arena arena = { 0 };
	struct table table = { .arena = &arena };
	AUTO_JSON json_t *reply = NULL;
	const json_t *job;
	size_t index;

	TRY(session_ask(arguments->name, ASK_JOBS, &(struct session_question){ 0 }, -1, &reply,
			NULL));
	if (arguments->json) {
		print_json(json_object_get(reply, "jobs"));
		return 0;
	}
	FOR_EACH(heading, headings)
		table_add_heading(&table, *heading);
	json_array_foreach(json_object_get(reply, "jobs"), index, job) {
		add_value(&table, json_object_get(job, "job"));
		add_value(&table, json_object_get(job, "started"));
		table_add(&table, describe_state(&arena, job));
		table_add(&table, print_quote_words(&arena, json_object_get(job, "argv")));
	}
	table_print(&table);
	return 0;
}

static void
say_ending(const json_t *result)
{
	const char *message = json_get_text(result, "message");
	const json_t *hint;
	size_t index;

	if (!message)
		return;
	if (*message)
		say("%s", message);
	json_array_foreach(json_object_get(result, "hints"), index, hint) {
		const char *text = json_get_text(hint, "message");

		if (text && !strstr(message, text) &&
		    json_integer_value(json_object_get(result, "exit_code")))
			say("hint: %s", text);
	}
}

/* Returns 1 if there may be more to come. */
static int
print_more(const char *name, struct session_question *question)
{
	AUTO_BUFFER struct buffer data = { .limit = SIZE_MAX / 4 };
	AUTO_JSON json_t *reply = NULL;
	json_int_t dropped;
	int status;

	TRY(session_ask(name, ASK_READ, question, -1, &reply, &data));
	dropped = json_integer_value(json_object_get(reply, "dropped"));
	if (dropped > 0)
		say("%" JSON_INTEGER_FORMAT " bytes of the job's output were dropped here.",
		    dropped);
	status = fd_write_all(STDOUT_FILENO, buffer_bytes(&data), buffer_length(&data));
	if (status < 0)
		return error_set(status, "cannot write to standard output: %m.");
	question->after = json_integer_value(json_object_get(reply, "next"));
	if (json_is_null(json_object_get(reply, "result")))
		return 1;
	if (question->wait_ms == 0 || !json_is_true(json_object_get(reply, "open")))
		say_ending(json_object_get(reply, "result"));
	/* Once a job has its result, a read no longer waits for what its children print. */
	if (buffer_length(&data) == 0 && question->wait_ms > 0 &&
	    json_is_true(json_object_get(reply, "open")))
		usleep(LINGER_PAUSE_US);
	return json_is_true(json_object_get(reply, "open"));
}

static int
output(struct arguments *arguments)
{
	struct session_question question = { .job = arguments->operand,
					     .wait_ms = arguments->follow ? FOLLOW_WAIT_MS : 0 };
	int more;

	do
		TRY(more = print_more(arguments->name, &question));
	while (more && arguments->follow);
	return 0;
}

static int
kill_job(struct arguments *arguments)
{
	const struct session_question question = { .job = arguments->operand,
						   .control = REQUEST_CANCEL };

	return session_ask(arguments->name, ASK_CONTROL_JOB, &question, -1, NULL, NULL);
}

static const char *
describe_ports(struct arena *arena, const json_t *published)
{
	struct strings ports = { 0 };
	const json_t *each;
	size_t index;

	json_array_foreach(published, index, each)
		*ARENA_APPEND(arena, ports) = arena_printf(
			arena, "%d:%d", (int)json_integer_value(json_object_get(each, "host_port")),
			(int)json_integer_value(json_object_get(each, "port")));
	return ports.count ? strings_join(arena, &ports, ",") : "-";
}

static int
list(struct arguments *arguments)
{
	static const char *const fields[] = { "session", "level", "jobs", "published", "workdir" };
	AUTO_ARENA struct arena arena = { 0 };
	struct table table = { .arena = &arena };
	AUTO_JSON json_t *sessions = session_list();
	const json_t *session;
	size_t index;

	if (arguments->json) {
		print_json(sessions);
		return 0;
	}
	FOR_EACH(field, fields)
		table_add_heading(&table, *field);
	json_array_foreach(sessions, index, session) {
		FOR_EACH(field, fields) {
			const json_t *value = json_object_get(session, *field);

			if (json_is_array(value))
				table_add(&table, describe_ports(&arena, value));
			else if (json_is_null(value))
				table_add(&table, "-");
			else
				add_value(&table, value);
		}
	}
	table_print(&table);
	return 0;
}

static int
stop(struct arguments *arguments)
{
	return session_stop(arguments->name);
}

/* `run` returns an exit status or a negative errno. The first two parse their own options. */
static const struct subcommand {
	const char *name, *operands;
	int count; /* of operands */
	int (*run)(struct arguments *arguments);
	const struct option_row *option;
	const char *help, *defaults, *example;
} subcommands[] = {
	{ "start", "NAME", 1, start, NULL, "start a session, with the options of `run`", NULL,
	  NULL },
	{ "exec", "NAME", 1, exec, NULL, "run a command in it", NULL, NULL },
	{ "jobs", "NAME", 1, jobs, json_row, "list its jobs",
	  "a table of the jobs, running or ended", "osabox session jobs dev --json" },
	{ "output", "NAME JOB", 2, output, follow_row, "print what a job has printed",
	  "it prints what is kept so far, and does not wait",
	  "osabox session output dev 3f9c2a71 --follow" },
	{ "kill", "NAME JOB", 2, kill_job, NULL, "end a job, and all that it has started",
	  "the session and its other jobs go on", "osabox session kill dev 3f9c2a71" },
	{ "publish", "NAME [HOST_PORT:]PORT", 2, publish, NULL, "reach a port from the host",
	  "HOST_PORT is PORT, on 127.0.0.1; 0 picks a free one",
	  "osabox session publish dev 9000:8000" },
	{ "list", "", 0, list, json_row, "list your sessions", "a table of those that are running",
	  "osabox session list --json" },
	{ "stop", "NAME", 1, stop, NULL, "end a session", "its jobs end with it",
	  "osabox session stop dev" },
};

static int
dispatch(const struct subcommand *subcommand, struct arguments *arguments)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *usage = arena_printf(&arena, "osabox session %s%s%s", subcommand->name,
					 subcommand->count ? " " : "", subcommand->operands);
	const struct option_table table = { usage,
					    "",
					    subcommand->option,
					    subcommand->option != NULL,
					    subcommand->defaults,
					    subcommand->example };
	int given = 0;

	for (; given < subcommand->count && arguments->argc > 1 && arguments->argv[1][0] != '-';
	     given++) {
		*(given == 0 ? &arguments->name : &arguments->operand) = *++arguments->argv;
		arguments->argc--;
	}
	if (given < subcommand->count &&
	    !(arguments->argc > 1 &&
	      (same(arguments->argv[1], "--help") || same(arguments->argv[1], "-h"))))
		return error_set(-EINVAL, "write `%s`, with any options after that.", usage);
	if (subcommand->run != start && subcommand->run != exec)
		TRY(options_parse_all(&table, arguments->argc, arguments->argv, NULL, arguments));
	return subcommand->run(arguments);
}

static int
print_help(void)
{
	puts("usage: osabox session COMMAND [NAME] [options]\n\ncommands:");
	FOR_EACH(subcommand, subcommands)
		printf("  %-10s%s\n", subcommand->name, subcommand->help);
	puts("\n`osabox session COMMAND --help` lists a command's options.");
	options_print_notes("a session ends after 30m without use",
			    "osabox session start dev\n"
			    "osabox session exec dev -- make\n"
			    "osabox session stop dev");
	return EXIT_SUCCESS;
}

int
session_command(int argc, char **argv, int closed)
{
	struct arguments arguments = { .argc = argc - 1, .argv = argv + 1, .closed = closed };
	const char *name = argc > 1 ? argv[1] : "";
	int status = error_set(
		-EINVAL, "unknown command \"session %s\". See `osabox session --help`.", name);

	if (same(name, "--help") || same(name, "-h"))
		return print_help();
	FOR_EACH(subcommand, subcommands)
		if (same(subcommand->name, name))
			status = dispatch(subcommand, &arguments);
	if (status >= 0 && fflush(stdout) != 0)
		status = error_set(-errno, "cannot write to standard output: %m.");
	if (status < 0)
		say("%s", error_text());
	return status < 0 ? EXIT_REFUSED : status;
}
