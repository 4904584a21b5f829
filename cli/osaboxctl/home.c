/* osaboxctl home list | remove */
#include "workspace/home.h"

#include <stdio.h>

#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "policy/request/location.h"

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, 0, "print the list as JSON" },
};
static const struct option_table options =
	OPTION_TABLE("osaboxctl home", "list | remove ID|DIRECTORY...", rows,
		     "the list is a table of all your homes",
		     "osaboxctl home list\n"
		     "osaboxctl home remove ~/src/project");

static const char *
kind_of(const struct home *home)
{
	return home->owner.name ? plan_home_names[home->owner.kind] : NULL;
}

static const char *
last_use(struct arena *arena, const struct home *home)
{
	char text[32] = "";
	struct tm parts;

	if (gmtime_r(&home->used, &parts))
		strftime(text, sizeof(text), "%FT%TZ", &parts);
	return arena_copy(arena, text);
}

static void
print_as_json(struct arena *arena, const struct homes *homes)
{
	AUTO_JSON json_t *list = must(json_array());

	FOR_EACH_IN(home, *homes) {
		const struct home_owner *owner = &home->owner;
		bool is_projects = owner->kind == PLAN_HOME_PROJECT;

		json_array_append_new(
			list,
			must(json_pack(
				"{so so so so so so so sI ss sb}", "id", json_from_text(home->id),
				"kind", json_from_text(kind_of(home)), "workdir",
				json_from_text(is_projects ? owner->name : NULL), "session",
				json_from_text(is_projects ? NULL : owner->name), "agent",
				json_from_text(owner->agent), "trust", json_from_text(owner->trust),
				"path", json_from_text(home->files), "bytes",
				(json_int_t)home_measure(home), "used", last_use(arena, home),
				"in_use", home->in_use)));
	}
	print_json(list);
}

static void
print_as_table(struct arena *arena, const struct homes *homes)
{
	static const char *const headings[] = { "id", "kind", "agent/trust", "size", "used", "of" };
	struct table table = { .arena = arena };

	FOR_EACH(heading, headings)
		table_add_heading(&table, *heading);
	FOR_EACH_IN(home, *homes) {
		const struct home_owner *owner = &home->owner;

		table_add(&table, home->id);
		table_add(&table, kind_of(home) ?: "unknown");
		table_add(&table, owner->agent ? arena_printf(arena, "%s/%s", owner->agent,
							      owner->trust ?: "")
					       : "");
		table_add(&table,
			  arena_printf(arena, "%.1f MiB", (double)home_measure(home) / (1 << 20)));
		table_add(&table, home->in_use ? "now" : last_use(arena, home));
		table_add(&table, owner->name ?: "");
	}
	table_print(&table);
}

/* A project's directory may be gone, so its path is taken as written from where it is missing. */
static int
remove_named(struct arena *arena, const struct homes *homes, const char *word)
{
	const char *directory = *word ? location_find(arena, word).real : "";
	bool found = false;
	int status = 0;

	FOR_EACH_IN(home, *homes) {
		if (!same(home->id, word) &&
		    !(home->owner.kind == PLAN_HOME_PROJECT && same(home->owner.name, directory)))
			continue;
		found = true;
		if (home_remove(home) < 0)
			status = print_error(EXIT_FAILURE);
	}
	if (found)
		return status;
	say("no home has the id or the work directory \"%s\". See `osaboxctl home list`.", word);
	return EXIT_FAILURE;
}

int
home_command(const struct global_options *global UNUSED, int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct homes homes = { 0 };
	bool json = false;
	int first = options_parse_list_or(&options, "remove", argc, argv, &json);
	int status = EXIT_SUCCESS;

	if (first < 0)
		return print_error(EXIT_USAGE);
	if (home_list(&arena, &homes) < 0)
		return print_error(EXIT_FAILURE);
	if (first == argc)
		(json ? print_as_json : print_as_table)(&arena, &homes);
	for (int i = first; i < argc; i++)
		status |= remove_named(&arena, &homes, argv[i]);
	return status;
}
