#include "cli/options.h"

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

void
options_print(const struct option_table *table)
{
	printf("usage: %s%s%s%s\n", table->command, table->count ? " [options]" : "",
	       *table->operands ? " " : "", table->operands);
	if (table->count)
		putchar('\n');
	FOR_EACH_IN(row, *table) {
		int width = printf("  %s %s", row->name, row->value ? row->value : "");

		printf("%*s%s\n", MAX(26 - width, 1), "", row->help);
	}
}

static void
print_lines(const char *label, const char *text)
{
	putchar('\n');
	for (const char *end; *text; text = end + (*end != '\0'), label = "") {
		end = strchrnul(text, '\n');
		printf("%-9s%.*s\n", label, (int)(end - text), text);
	}
}

void
options_print_notes(const char *defaults, const char *examples)
{
	print_lines("default:", defaults);
	print_lines("example:", examples);
}

static const struct option_row *
find_row(const struct option_table *table, const char *word, size_t length)
{
	FOR_EACH_IN(row, *table)
		if (strncmp(row->name, word, length) == 0 && row->name[length] == '\0')
			return row;
	return NULL;
}

static int
store(const struct option_row *row, const char *value, struct arena *arena, void *field)
{
	if (row->kind == OPTION_SWITCH && value)
		return error_set(-EINVAL, "%s takes no value.", row->name);
	if (row->kind != OPTION_SWITCH && !value)
		return error_set(-EINVAL, "%s needs a value: %s %s.", row->name, row->name,
				 row->value);
	/* Letting the last one win would let text appended to a command line widen it. */
	if (row->kind == OPTION_TEXT && *(const char **)field)
		return error_set(-EINVAL, "%s is given twice. Keep one.", row->name);

	if (row->kind == OPTION_SWITCH)
		*(bool *)field = true;
	else if (row->kind == OPTION_TEXT)
		*(const char **)field = value;
	else
		strings_add(arena, field, value);
	return 0;
}

int
options_parse(const struct option_table *table, int argc, char **argv, struct arena *arena,
	      void *fields)
{
	char first_fault[ERROR_TEXT_MAX] = "";
	int next = 1;

	while (next < argc && argv[next][0] == '-' && argv[next][1] != '\0') {
		const char *word = argv[next++], *equals = strchrnul(word, '=');
		const char *value = *equals ? equals + 1 : NULL;
		const struct option_row *row = find_row(table, word, equals - word);
		int status;

		if (same(word, "--"))
			break;
		if (same(word, "--help") || same(word, "-h")) {
			options_print(table);
			options_print_notes(table->defaults, table->examples);
			exit(EXIT_SUCCESS);
		}
		if (row && !value && row->kind != OPTION_SWITCH && next < argc &&
		    !same(argv[next], "--"))
			value = argv[next++];
		status = row ? store(row, value, arena, (char *)fields + row->offset)
			     : error_set(-EINVAL, "unknown option %s. See `%s --help`.", word,
					 table->command);
		if (status < 0 && !*first_fault)
			text_copy(first_fault, sizeof(first_fault), error_text());
	}
	return *first_fault ? error_set(-EINVAL, "%s", first_fault) : next;
}

int
options_parse_all(const struct option_table *table, int argc, char **argv, struct arena *arena,
		  void *fields)
{
	int next = options_parse(table, argc, argv, arena, fields);

	if (next >= 0 && next < argc)
		return error_set(-EINVAL, "unexpected \"%s\". See `%s --help`.", argv[next],
				 table->command);
	return MIN(next, 0);
}

int
options_parse_list_or(const struct option_table *table, const char *verb, int argc, char **argv,
		      bool *json)
{
	int at = options_parse(table, argc, argv, NULL, json), first = argc;

	TRY(at);
	if (at < argc) {
		TRY(first = options_parse(table, argc - at, argv + at, NULL, json));
		first += at;
		if (same(argv[at], first == argc ? "list" : verb) && (first == argc || !*json))
			return first;
	}
	return error_set(-EINVAL, "write `%s list [--json]` or `%s %s`.", table->command,
			 table->command, table->operands + strlen("list | "));
}
