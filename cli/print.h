/* Prints text from a sandbox so that it can neither start a line nor steer a terminal. */
#pragma once

#include "plan/json.h"

/* Quoted unless it is plain, so that no text can pass for a field or an argument of its own. */
void print_word(const char *text);

/* As one word. What is not a string is shown as JSON. */
void print_value(const json_t *value);
void print_list(const json_t *list, char separator);

/* The `argv` of an object from audit_describe(), marked if it was cut. */
void print_command(const json_t *run);

/* One line of printable ASCII. */
void print_json(const json_t *value);

/* The word that print_value() prints. The caller frees it. */
char *print_quote_value(const json_t *value);

/* Those of a list, with spaces between them. */
const char *print_quote_words(struct arena *arena, const json_t *argv);

/* Prints the recorded error, and returns `status`. */
int print_error(int status);

/* Cells in reading order. The first row is the heading. */
struct table {
	struct arena *arena;
	size_t least_width, columns;
	struct strings cells;
};

void table_add_heading(struct table *table, const char *text);
void table_add(struct table *table, const char *text);
void table_print(const struct table *table);
