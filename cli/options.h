/* Options and subcommands as tables, from which the parsers and --help are both made. */
#pragma once

#include "base/arena.h"

#define POLICY_DEFAULT                                                                             \
	"the policy is $OSABOX_POLICY, ~/.config/osabox/policy.ini,\n"                             \
	"/etc/osabox/policy.ini or the built-in one: the first that is there"

#define EXIT_USAGE 2 /* of osaboxctl; osabox has only EXIT_REFUSED */

enum option_kind {
	OPTION_SWITCH, /* sets a bool */
	OPTION_TEXT,   /* sets a const char *, once */
	OPTION_LIST,   /* adds to a struct strings */
};

struct option_row {
	const char *name;  /* as typed: "--agent", "-c" */
	const char *value; /* its placeholder in --help; NULL for a switch */
	enum option_kind kind;
	size_t offset; /* of the field that it sets */
	const char *help;
};

struct option_table {
	const char *command; /* "osabox run" */
	const char *operands;
	const struct option_row *items;
	size_t count;
	const char *defaults, *examples; /* for --help, one on each line */
};

/* clang-format off */
#define OPTION_TABLE(command, operands, rows, defaults, examples) \
	{ command, operands, rows, COUNT_OF(rows), defaults, examples }
/* clang-format on */

/*
 * Reads argv[1...] into `fields`, up to the first operand or past "--", and returns the index
 * of what follows. --help prints the table and exits. `arena` may be NULL without OPTION_LIST.
 * It reads on past a fault, so that the caller may still learn where to report that.
 */
int options_parse(const struct option_table *table, int argc, char **argv, struct arena *arena,
		  void *fields);

/* The same for a command without operands: one that is left over is an error. */
int options_parse_all(const struct option_table *table, int argc, char **argv, struct arena *arena,
		      void *fields);

/*
 * For a command whose operands are "list | VERB OPERAND...", and whose one option is --json.
 * Returns the index of the verb's first operand, which is argc for `list`.
 */
int options_parse_list_or(const struct option_table *table, const char *verb, int argc, char **argv,
			  bool *json);

/* --help is these two. A command that has subcommands lists them in between. */
void options_print(const struct option_table *table);
void options_print_notes(const char *defaults, const char *examples);
