/* osabox history, changes, undo and accept. */
#include "workspace/history.h"

#include <stdio.h>

#include "base/path.h"
#include "cli/options.h"
#include "cli/osabox/commands.h"
#include "cli/print.h"
#include "workspace/patch.h"

#define ID_DIGITS_LEAST 8 /* fewer could well be the name of a file */

struct arguments {
	struct arena arena;
	struct history_query query;
	const char *workdir;
	bool json, diff, all;
};

#define TEXT(field) OPTION_TEXT, offsetof(struct arguments, field)
#define SWITCH(field) NULL, OPTION_SWITCH, offsetof(struct arguments, field)

/* Each command has a stretch of these. */
static const struct option_row rows[] = {
	{ "--diff", SWITCH(diff), "print a patch that `git apply` takes" },
	{ "--held", SWITCH(query.held), "show only what waits for `osabox accept`" },
	{ "--session", "NAME", TEXT(query.session), "take the commands of this session" },
	{ "--workdir", "DIR", TEXT(workdir), "act as if started there" },
	{ "--json", SWITCH(json), "print JSON" },
	{ "--all", SWITCH(all), "with --session: also earlier sessions of that name" },
	{ "--force", SWITCH(query.force), "also overwrite what has changed since" },
};

static size_t
length_of(const json_t *reply, const char *field)
{
	return json_array_size(json_object_get(reply, field));
}

static bool
is_empty(const json_t *reply)
{
	static const char *const lists[] = { "added", "modified", "deleted", "skipped", "held" };

	FOR_EACH(list, lists)
		if (length_of(reply, *list) > 0)
			return false;
	return true;
}

/* Returns how many there are. */
static size_t
print_paths(const json_t *reply, const char *field, const char *label)
{
	const json_t *path;
	size_t index;

	json_array_foreach(json_object_get(reply, field), index, path) {
		printf("%-16s", label);
		print_value(path);
		putchar('\n');
	}
	return index;
}

static size_t
print_changes(const json_t *reply)
{
	size_t count = print_paths(reply, "added", "added");

	count += print_paths(reply, "modified", "modified");
	count += print_paths(reply, "deleted", "deleted");
	return count + print_paths(reply, "skipped", "not restorable");
}

/* A message comes after the lines that it is about. */
#define REMARK(...) ((void)fflush(stdout), say(__VA_ARGS__))

static void
remark_on_skipped(const json_t *reply)
{
	if (length_of(reply, "skipped") > 0)
		REMARK("what is not restorable was not kept: `snapshot_skip` names it, it "
		       "cannot be read, or it is a git directory outside the work directory.");
}

static void
remark_on_earlier(const json_t *reply)
{
	if (json_is_true(json_object_get(reply, "earlier")))
		REMARK("this goes back to when the session last started. To take the commands "
		       "before that too, add --all.");
}

/* The operands that name what the query found, whatever is run meanwhile. */
static const char *
name_subject(struct arguments *arguments, const char *id)
{
	if (arguments->query.session && !arguments->query.run)
		return arena_printf(&arguments->arena, "--session %s%s", arguments->query.session,
				    arguments->all ? " --all" : "");
	return id;
}

static int
print_patch(const struct arguments *arguments, json_t *reply)
{
	unsigned flags = arguments->query.held ? PATCH_HELD : 0;
	int left_out;

	if (arguments->json)
		left_out = patch_add_to_reply(reply, &arguments->query, flags);
	else
		left_out = patch_write(stdout, &arguments->query,
				       flags | (isatty(STDOUT_FILENO) ? PATCH_FOR_TERMINAL : 0));
	if (left_out > 0 ||
	    (left_out == 0 && !arguments->query.held && length_of(reply, "skipped") > 0))
		REMARK("the patch leaves out what is in .git or not restorable. `osabox changes` "
		       "lists those paths.");
	return left_out;
}

static int
changes(struct arguments *arguments)
{
	AUTO_JSON json_t *reply = NULL;
	const char *subject;
	size_t count = 0;

	TRY(history_changes(&arguments->query, &reply));
	if (arguments->query.paths.count > 0 && is_empty(reply))
		return error_set(
			-ENOENT,
			"there is no change at %.400s. Name a path that `osabox changes` lists, "
			"or a run by at least %d digits of its id.",
			arguments->query.paths.items[0], ID_DIGITS_LEAST);
	subject = name_subject(arguments, json_get_text(reply, "id"));
	if (json_get_text(reply, "id"))
		arguments->query.run = json_get_text(reply, "id");
	if (arguments->diff)
		TRY(print_patch(arguments, reply));
	if (arguments->json) {
		print_json(reply);
		return 0;
	}
	if (!arguments->diff) {
		count += arguments->query.held ? 0 : print_changes(reply);
		count += print_paths(reply, "held", "held");
		if (count == 0)
			say("%s.",
			    arguments->query.held ? "nothing is held" : "nothing has changed");
	}
	remark_on_earlier(reply);
	if (length_of(reply, "held") > 0)
		REMARK("`osabox changes %s --held --diff` shows what is held, and "
		       "`osabox accept %s` puts it in place.",
		       subject, subject);
	return 0;
}

static int
report(struct arguments *arguments, const char *verb, const json_t *reply)
{
	size_t conflicts = length_of(reply, "conflicts");

	if (arguments->json) {
		print_json(reply);
	} else {
		if (print_changes(reply) + print_paths(reply, "conflicts", "conflict") == 0)
			say("there is nothing to %s.", verb);
		if (json_get_text(reply, "id"))
			REMARK("`osabox undo %s` takes this back.", json_get_text(reply, "id"));
		remark_on_skipped(reply);
		remark_on_earlier(reply);
	}
	if (conflicts > 0)
		REMARK("a conflict is a path that has changed since, and is left alone. To "
		       "overwrite it, %s.",
		       arguments->query.paths.count > 0
			       ? "add --force"
			       : arena_printf(&arguments->arena, "write `osabox %s %s --force`",
					      verb,
					      name_subject(arguments, json_get_text(reply, "of"))));
	return conflicts > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int
undo(struct arguments *arguments)
{
	AUTO_JSON json_t *reply = NULL;

	TRY(history_undo(&arguments->query, &reply));
	return report(arguments, "undo", reply);
}

static int
accept_held(struct arguments *arguments)
{
	AUTO_JSON json_t *reply = NULL;

	TRY(history_accept(&arguments->query, &reply));
	return report(arguments, "accept", reply);
}

static void
add_run(struct table *table, const json_t *run)
{
	static const char *const counts[] = { "added", "modified", "deleted", "held" };

	table_add(table, json_get_text(run, "id"));
	table_add(table, json_get_text(run, "time"));
	table_add(table, json_get_text(run, "session") ?: "");
	FOR_EACH(count, counts)
		table_add(table, arena_printf(table->arena, "%" JSON_INTEGER_FORMAT,
					      json_integer_value(json_object_get(run, *count))));
	if (json_get_text(run, "of"))
		table_add(table, arena_printf(table->arena, "(%s %s)", json_get_text(run, "kind"),
					      json_get_text(run, "of")));
	else
		table_add(table, print_quote_words(table->arena, json_object_get(run, "argv")));
}

static int
history(struct arguments *arguments)
{
	static const char *const headings[] = { "run",      "time",    "session", "added",
						"modified", "deleted", "held",    "command" };
	struct table table = { .arena = &arguments->arena };
	AUTO_JSON json_t *reply = NULL;
	const json_t *run;
	size_t index;

	TRY(history_list(&arguments->query, &reply));
	if (arguments->json) {
		print_json(json_object_get(reply, "runs"));
		return 0;
	}
	FOR_EACH(heading, headings)
		table_add_heading(&table, *heading);
	json_array_foreach(json_object_get(reply, "runs"), index, run)
		add_run(&table, run);
	table_print(&table);
	if (index == 0)
		REMARK("no command is recorded here. `osabox run --snapshot` records one.");
	return 0;
}

#define OPERANDS "[RUN] [PATH...]"
#define LAST_RUN "RUN is the last one in this directory, with all of its paths"

/* `run` returns an exit status or a negative errno. */
static const struct subcommand {
	struct option_table table;
	int (*run)(struct arguments *arguments);
} subcommands[] = {
	{ { "osabox history", "", rows + 2, 3, "all that are recorded for this directory",
	    "osabox history --session dev" },
	  history },
	{ { "osabox changes", OPERANDS, rows, 6, LAST_RUN, "osabox changes --diff | less" },
	  changes },
	{ { "osabox undo", OPERANDS, rows + 2, 5, LAST_RUN, "osabox undo 3f9c2a71 src/main.c" },
	  undo },
	{ { "osabox accept", OPERANDS, rows + 2, 5, LAST_RUN, "osabox accept 3f9c2a71 .envrc" },
	  accept_held },
};

static bool
asks_for_help(char **argv)
{
	for (; *argv && !same(*argv, "--"); argv++)
		if (same(*argv, "--help") || same(*argv, "-h"))
			return true;
	return false;
}

static bool
looks_like_id(const char *word)
{
	size_t digits = strspn(word, "0123456789abcdef");

	return digits >= ID_DIGITS_LEAST && word[digits] == '\0';
}

/* Options and operands come in any order. After "--" there are only paths. */
static int
parse(const struct option_table *table, int argc, char **argv, struct arguments *arguments)
{
	struct history_query *query = &arguments->query;
	bool only_paths = false;

	if (!*table->operands)
		return options_parse_all(table, argc, argv, NULL, arguments);
	for (int last = 0, next; last + 1 < argc; last = next) {
		TRY(next = only_paths ? 1
				      : options_parse(table, argc - last, argv + last, NULL,
						      arguments));
		next += last;
		only_paths |= same(argv[next - 1], "--");
		if (next == argc)
			break;
		if (!*argv[next])
			return error_set(-EINVAL, "an argument is empty. Name a run or a path.");
		if (!only_paths && !query->run && !query->paths.count && looks_like_id(argv[next]))
			query->run = argv[next];
		else
			strings_add(&arguments->arena, &query->paths, argv[next]);
	}
	if (arguments->all && (!query->session || query->run))
		return error_set(-EINVAL, "--all needs --session NAME, and no run.");
	query->since = arguments->all ? "" : NULL;
	return 0;
}

/* A path begins at the current directory, if that is in the run's work directory. */
static int
anchor_paths(struct arguments *arguments)
{
	struct history_query probe = arguments->query;
	AUTO_JSON json_t *reply = NULL;

	probe.paths = (struct strings){ 0 };
	probe.paths_max = 1;
	TRY(history_changes(&probe, &reply));
	FOR_EACH_IN(path, arguments->query.paths)
		if (**path != '/' &&
		    path_is_within(probe.directory, json_get_text(reply, "workdir")))
			*path = arena_printf(&arguments->arena, "%s/%s", probe.directory, *path);
	return 0;
}

static int
dispatch(const struct subcommand *subcommand, int argc, char **argv, struct arguments *arguments)
{
	struct history_query *query = &arguments->query;
	AUTO_FREE char *directory = NULL;

	if (asks_for_help(argv)) {
		options_print(&subcommand->table);
		options_print_notes(subcommand->table.defaults, subcommand->table.examples);
		return 0;
	}
	TRY(parse(&subcommand->table, argc, argv, arguments));
	query->held |= subcommand->run == accept_held;
	query->directory = directory = realpath(arguments->workdir ?: ".", NULL);
	if (!directory)
		return error_set(-errno,
				 "cannot find %s: %m. Give --workdir a directory that exists.",
				 arguments->workdir ?: "the current directory");
	if (query->paths.count > 0)
		TRY(anchor_paths(arguments));
	return subcommand->run(arguments);
}

int
history_command(int argc, char **argv, UNUSED int closed)
{
	struct arguments arguments = { 0 };
	int status = 0;

	FOR_EACH(subcommand, subcommands)
		if (same(subcommand->table.command + strlen("osabox "), argv[0]))
			status = dispatch(subcommand, argc, argv, &arguments);
	if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = error_set(-errno, "cannot write to standard output: %m.");
	arena_free(&arguments.arena);
	return status < 0 ? print_error(EXIT_REFUSED) : status;
}
