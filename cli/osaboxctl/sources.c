/* osaboxctl sources list | clear */
#include "audit/audit.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "policy/marks.h"
#include "policy/request/request.h"

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, 0, "print the list as JSON" },
};
static const struct option_table options =
	OPTION_TABLE("osaboxctl sources", "list | clear SESSION...", rows,
		     "the list is a table of what each of your sessions has met",
		     "osaboxctl sources list\n"
		     "osaboxctl sources clear research");

static void
add_rows(struct table *table, const char *session, const struct marks *marks)
{
	FOR_EACH_IN(mark, *marks) {
		table_add(table, session);
		table_add(table,
			  same(mark->source, MARK_PRIVATE) ? "(private data)" : mark->source);
		table_add(table, mark->time);
		table_add(table, mark->by);
	}
}

static int
list(bool as_json)
{
	static const char *const headings[] = { "session", "source", "since", "by" };
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_JSON json_t *all = must(json_array());
	struct table table = { .arena = &arena };
	struct strings sessions = { 0 };
	int status = EXIT_SUCCESS;

	if (marks_list(&arena, &sessions) < 0)
		return print_error(EXIT_FAILURE);
	FOR_EACH(heading, headings)
		table_add_heading(&table, *heading);
	FOR_EACH_IN(session, sessions) {
		struct marks marks = { 0 };

		if (marks_read(&arena, *session, &marks) < 0)
			status = print_error(EXIT_FAILURE);
		if (marks.count == 0)
			continue;
		add_rows(&table, *session, &marks);
		json_array_append_new(all,
				      json_pack("{so so so}", "session", json_from_text(*session),
						"sources", json_from_sources(&marks),
						"private_data", json_from_private_data(&marks)));
	}
	if (as_json)
		print_json(all);
	else
		table_print(&table);
	return status;
}

static int
clear(const char *session)
{
	AUTO_JSON json_t *line = must(json_pack("{so}", "session", json_from_text(session)));
	struct audit audit = { -1, -1 };
	int status;

	TRY(request_check_name("the session", session));
	TRY(audit_open(&audit));
	status = marks_clear(session);
	if (status == 0)
		status = audit_append(&audit, "cleared", line);
	audit_close(&audit);
	return status;
}

int
sources_command(const struct global_options *global UNUSED, int argc, char **argv)
{
	bool json = false;
	int first = options_parse_list_or(&options, "clear", argc, argv, &json);
	int status = EXIT_SUCCESS;

	if (first < 0)
		return print_error(EXIT_USAGE);
	if (first == argc)
		return list(json);
	for (int i = first; i < argc; i++)
		if (clear(argv[i]) < 0)
			status = print_error(EXIT_FAILURE);
	return status;
}
