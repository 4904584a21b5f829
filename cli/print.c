#include "cli/print.h"

#include <stdio.h>

#include "base/text.h"

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_"

static char *
quote(const char *text)
{
	AUTO_FREE char *safe = text_escape(text);

	if (safe[0] && safe[strspn(safe, PLAIN_CHARACTERS)] == '\0')
		return TAKE(safe);
	return text_quote(safe, "");
}

char *
print_quote_value(const json_t *value)
{
	const char *text = json_string_value(value);
	AUTO_FREE char *dumped = NULL;

	/* A NUL would hide what follows it. */
	if (text && strlen(text) == json_string_length(value))
		return quote(text);
	dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
	return quote(dumped ? dumped : "?");
}

const char *
print_quote_words(struct arena *arena, const json_t *argv)
{
	struct strings words = { 0 };
	const json_t *word;
	size_t index;

	json_array_foreach(argv, index, word) {
		AUTO_FREE char *quoted = print_quote_value(word);

		strings_add(arena, &words, quoted);
	}
	return strings_join(arena, &words, " ");
}

void
print_word(const char *text)
{
	AUTO_FREE char *word = quote(text);

	printf("%s", word);
}

void
print_value(const json_t *value)
{
	AUTO_FREE char *word = print_quote_value(value);

	printf("%s", word);
}

void
print_list(const json_t *list, char separator)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (i > 0)
			putchar(separator);
		print_value(json_array_get(list, i));
	}
}

void
print_command(const json_t *run)
{
	print_list(json_object_get(run, "argv"), ' ');
	if (json_is_true(json_object_get(run, "argv_truncated")))
		printf(" [cut]");
}

/* DEL is the one control that jansson leaves as it is. */
void
print_json(const json_t *value)
{
	AUTO_FREE char *text = must(json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII));

	for (char *rest = text; rest;) {
		const char *part = strsep(&rest, "\x7f");

		printf("%s%s", part, rest ? "\\u007F" : "\n");
	}
}

int
print_error(int status)
{
	say("%s", error_text());
	return status;
}

void
table_add(struct table *table, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	strings_add(table->arena, &table->cells, *escaped ? escaped : "-");
}

void
table_add_heading(struct table *table, const char *text)
{
	table_add(table, text);
	table->columns++;
}

void
table_print(const struct table *table)
{
	size_t *widths = arena_alloc(table->arena, table->columns * sizeof(*widths));
	char *const *cells = table->cells.items;

	for (size_t i = 0; i < table->cells.count; i++)
		widths[i % table->columns] = MAX(widths[i % table->columns], strlen(cells[i]));
	for (size_t i = 0; i < table->cells.count; i++) {
		if ((i + 1) % table->columns == 0)
			puts(cells[i]);
		else
			printf("%-*s  ", (int)MAX(widths[i % table->columns], table->least_width),
			       cells[i]);
	}
}
