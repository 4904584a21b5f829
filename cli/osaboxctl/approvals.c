/* osaboxctl approvals, approve and deny: the requests that wait for a person. */
#include <stdio.h>

#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "run/live.h"

struct approval_options {
	const char *id;
	bool json, session;
};

static const struct option_row list_rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct approval_options, json),
	  "print the list as JSON" },
};
static const struct option_row approve_rows[] = {
	{ "--session", NULL, OPTION_SWITCH, offsetof(struct approval_options, session),
	  "allow that host for the rest of that session" },
};
static const struct option_table list_table = OPTION_TABLE(
	"osaboxctl approvals", "", list_rows,
	"only your own runs' requests are listed, unless you are root", "osaboxctl approvals");
static const struct option_table approve_table = OPTION_TABLE(
	"osaboxctl approve", "ID", approve_rows, "the answer holds for that one request",
	"osaboxctl approve 5be01c7a\n"
	"osaboxctl approve 5be01c7a --session");
static const struct option_table deny_table = {
	"osaboxctl deny",
	"ID",
	list_rows,
	0,
	"a request that gets no answer is refused too",
	"osaboxctl deny 5be01c7a",
};

static int
gather(json_t *list)
{
	AUTO_LIVE struct live_runs runs = { 0 };

	TRY(live_find("", &runs));
	FOR_EACH_IN(run, runs)
		registry_list_waiting(run->id, run->supervisor.uid, list);
	return 0;
}

static void
print_field(const json_t *waiting, const char *name)
{
	const json_t *value = json_object_get(waiting, name);

	if (!value || json_is_null(value))
		return;
	printf("  %-9s", name);
	print_value(value);
	putchar('\n');
}

static void
print_waiting(const json_t *waiting)
{
	static const char *const fields[] = { "time",   "run",     "uid",     "agent",
					      "trust",  "session", "workdir", "grant",
					      "reason", "method",  "url" };
	const json_t *length = json_object_get(waiting, "body_length");
	bool is_cut = json_is_true(json_object_get(waiting, "body_truncated"));

	print_value(json_object_get(waiting, "id"));
	putchar('\n');
	FOR_EACH(name, fields)
		print_field(waiting, *name);
	if (is_cut || json_string_length(json_object_get(waiting, "body")) > 0)
		print_field(waiting, "body");
	if (is_cut && json_is_integer(length))
		printf("  %-9sonly its start is shown, of %" JSON_INTEGER_FORMAT " bytes\n", "",
		       json_integer_value(length));
	else if (is_cut)
		printf("  %-9sonly its start is shown, and its length is not known\n", "");
	putchar('\n');
}

int
approvals_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	struct approval_options options = { 0 };
	AUTO_JSON json_t *list = must(json_array());
	const json_t *waiting;
	size_t index;

	if (options_parse_all(&list_table, argc, argv, NULL, &options) < 0)
		return print_error(EXIT_USAGE);
	if (gather(list) < 0)
		return print_error(EXIT_FAILURE);
	if (options.json) {
		print_json(list);
		return EXIT_SUCCESS;
	}
	json_array_foreach(list, index, waiting)
		print_waiting(waiting);
	puts(json_array_size(list) > 0
		     ? "Answer with `osaboxctl approve ID [--session]` or `osaboxctl deny ID`."
		     : "No request is waiting.");
	return EXIT_SUCCESS;
}

/* Another user's run could copy an id, to catch root's answer. */
static int
judge(const char *id, enum verdict verdict)
{
	AUTO_JSON json_t *list = must(json_array());
	const json_t *waiting, *found = NULL;
	size_t index;

	TRY(gather(list));
	json_array_foreach(list, index, waiting) {
		if (!same(json_get_text(waiting, "id") ?: "", id))
			continue;
		if (found)
			return error_set(-EEXIST,
					 "two requests have the id %s, so neither is "
					 "answered. Have the command ask again.",
					 id);
		found = waiting;
	}
	if (!found)
		return error_set(-ESRCH,
				 "no request with the id \"%.80s\" is waiting. "
				 "See `osaboxctl approvals`.",
				 id);
	return registry_judge(json_get_text(found, "run"),
			      (uid_t)json_integer_value(json_object_get(found, "uid")), id,
			      verdict);
}

/* Options may stand on either side of the id. */
static int
understand(const struct option_table *table, struct approval_options *options, int argc,
	   char **argv)
{
	int next = options_parse(table, argc, argv, NULL, options);

	TRY(next);
	if (next == argc)
		return error_set(-EINVAL,
				 "%s needs the id of a request. See `osaboxctl approvals`.",
				 argv[0]);
	options->id = argv[next];
	return options_parse_all(table, argc - next, argv + next, NULL, options);
}

static int
answer(const struct option_table *table, enum verdict verdict, int argc, char **argv)
{
	struct approval_options options = { 0 };

	if (understand(table, &options, argc, argv) < 0)
		return print_error(EXIT_USAGE);
	if (judge(options.id, options.session ? VERDICT_SESSION : verdict) < 0)
		return print_error(EXIT_FAILURE);
	return EXIT_SUCCESS;
}

int
approve_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	return answer(&approve_table, VERDICT_ONCE, argc, argv);
}

int
deny_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	return answer(&deny_table, VERDICT_DENY, argc, argv);
}
