/* osaboxctl ps: the live runs and sessions, oldest first. */
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "run/live.h"

/* A longer cell pushes the rest of its own row aside, and no other row. */
#define COLUMN_WIDTH_MAX 36

struct ps_options {
	bool json;
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct ps_options, json),
	  "print a list of objects" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl ps", "", rows, "a table of your own runs; root sees every user's",
		     "osaboxctl ps --json");

/* All that is taken from a supervisor's answer. A value of another type becomes null. */
static const struct {
	const char *key;
	json_type type;
} claims[] = {
	{ "agent", JSON_STRING }, { "trust", JSON_STRING },    { "session", JSON_STRING },
	{ "level", JSON_STRING }, { "age_ms", JSON_INTEGER },  { "workdir", JSON_STRING },
	{ "argv", JSON_ARRAY },   { "published", JSON_ARRAY },
};

static const char *
show_word(struct arena *arena, const json_t *value)
{
	AUTO_FREE char *word = print_quote_value(value);

	return arena_copy(arena, word);
}

static const char *
show_duration(struct arena *arena, const json_t *value)
{
	uint64_t ms = json_integer_value(value), seconds = ms / 1000, minutes = seconds / 60;

	if (minutes == 0)
		return arena_printf(arena, "%" PRIu64 ".%" PRIu64 "s", seconds, ms % 1000 / 100);
	if (minutes < 60)
		return arena_printf(arena, "%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
	return arena_printf(arena, "%" PRIu64 "h%02" PRIu64 "m", minutes / 60, minutes % 60);
}

static const char *
show_size(struct arena *arena, const json_t *value)
{
	double mebibytes = json_number_value(value) / (1 << 20);

	return mebibytes < 1024 ? arena_printf(arena, "%.1fM", mebibytes)
				: arena_printf(arena, "%.1fG", mebibytes / 1024);
}

static const char *
show_ports(struct arena *arena, const json_t *ports)
{
	AUTO_FREE char *list = must(json_dumps(ports, JSON_COMPACT));

	return json_array_size(ports) ? arena_printf(arena, "%.*s", (int)strlen(list) - 2, list + 1)
				      : "none";
}

static const struct column {
	const char *title, *key;
	const char *(*show)(struct arena *arena, const json_t *value);
} columns[] = {
	{ "ID", "id", show_word },           { "USER", "user", show_word },
	{ "AGENT", "agent", show_word },     { "TRUST", "trust", show_word },
	{ "SESSION", "session", show_word }, { "LEVEL", "level", show_word },
	{ "AGE", "age_ms", show_duration },  { "TASKS", "tasks", show_word },
	{ "MEMORY", "memory", show_size },   { "CPU", "cpu_ms", show_duration },
	{ "PORTS", "ports", show_ports },
};

static const char *
cell(struct arena *arena, const struct column *column, const json_t *run)
{
	const json_t *value = json_object_get(run, column->key);

	return json_is_null(value) ? "-" : column->show(arena, value);
}

static void
print_session(struct arena *arena, const json_t *run)
{
	const json_t *each;
	size_t index;

	printf("[session %s", show_word(arena, json_object_get(run, "session")));
	json_array_foreach(json_object_get(run, "published"), index, each)
		printf("%s %lld:%lld", index == 0 ? ", publishes" : "",
		       json_integer_value(json_object_get(each, "host_port")),
		       json_integer_value(json_object_get(each, "port")));
	putchar(']');
}

static void
print_table(struct arena *arena, const json_t *list)
{
	int widths[COUNT_OF(columns)];
	const json_t *run;
	size_t index;

	for (size_t i = 0; i < COUNT_OF(columns); i++) {
		size_t width = strlen(columns[i].title);

		json_array_foreach(list, index, run) {
			size_t length = strlen(cell(arena, &columns[i], run));

			width = MAX(width, length);
		}
		widths[i] = (int)MIN(width, COLUMN_WIDTH_MAX);
		printf("%-*s  ", widths[i], columns[i].title);
	}
	puts("COMMAND");
	json_array_foreach(list, index, run) {
		for (size_t i = 0; i < COUNT_OF(columns); i++)
			printf("%-*s  ", widths[i], cell(arena, &columns[i], run));
		if (!json_is_true(json_object_get(run, "answered")))
			printf("[no answer: suspended or busy]");
		else if (json_is_true(json_object_get(run, "kept")))
			print_session(arena, run);
		else if (json_array_size(json_object_get(run, "argv")) == 0 &&
			 !json_is_true(json_object_get(run, "argv_truncated")))
			printf("[no command]");
		else
			print_command(run);
		putchar('\n');
	}
}

static json_t *
count_or_null(bool known, uint64_t count)
{
	return known ? json_integer((json_int_t)count) : json_null();
}

static json_t *
describe(struct arena *arena, const struct live_run *run)
{
	uid_t uid = run->supervisor.uid;
	const struct passwd *account = getpwuid(uid);
	json_t *object = must(json_pack(
		"{ss sI so sb so so so sO? sb sb}", "id", run->id, "uid", (json_int_t)uid, "user",
		json_from_text(account ? account->pw_name : arena_printf(arena, "%u", uid)),
		"answered", run->answer != NULL, "tasks", count_or_null(run->measured, run->tasks),
		"memory", count_or_null(run->measured, run->memory), "cpu_ms",
		count_or_null(run->measured, run->cpu_ms), "ports", run->ports, "argv_truncated",
		json_is_true(json_object_get(run->answer, "argv_truncated")), "kept",
		json_is_true(json_object_get(run->answer, "kept"))));

	FOR_EACH(claim, claims) {
		json_t *value = json_object_get(run->answer, claim->key);

		json_object_set(object, claim->key,
				value && json_typeof(value) == claim->type ? value : json_null());
	}
	return object;
}

static int
oldest_first(const void *a, const void *b)
{
	const struct live_run *first = a, *second = b;
	json_int_t one = json_integer_value(json_object_get(first->answer, "age_ms"));
	json_int_t other = json_integer_value(json_object_get(second->answer, "age_ms"));

	return (one < other) - (one > other);
}

static int
print_runs(const struct ps_options *options)
{
	AUTO_LIVE struct live_runs runs = { 0 };
	AUTO_JSON json_t *list = must(json_array());

	TRY(live_find("", &runs));
	live_ask(&runs);
	if (runs.count > 0)
		qsort(runs.items, runs.count, sizeof(*runs.items), oldest_first);
	FOR_EACH_IN(run, runs)
		json_array_append_new(list, describe(&runs.arena, run));
	if (options->json)
		print_json(list);
	else
		print_table(&runs.arena, list);
	return 0;
}

int
ps_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	struct ps_options options = { 0 };
	bool understood = options_parse_all(&table, argc, argv, NULL, &options) >= 0;

	if (understood && print_runs(&options) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
