/* The file's lines, comments, quotes and commas. Nothing here knows what a key means. */
#pragma once

#include "base/arena.h"

/* A line that says something. Its strings last until the handler returns. */
struct syntax_line {
	size_t indent;
	const char *text;        /* all of it, without its comment and outer blanks */
	const char *section;     /* what stands between [ and ], or NULL */
	const char *key, *value; /* around the first = or :, or both NULL */
};

typedef int syntax_handler(void *context, const struct syntax_line *line);

/* Stops at the first error. *number is always that of the line in hand. */
int syntax_read(const char *text, size_t length, syntax_handler *handle, void *context,
		unsigned *number);

struct syntax_entry {
	char *text;
	bool quoted;   /* in whole, or after its "=" */
	bool enclosed; /* in whole */
};

/* Takes the next entry that is not empty off *rest. Returns 1, or 0 if there is none. */
int syntax_next_entry(struct arena *arena, const char **rest, const char *separators,
		      struct syntax_entry *entry);

/* A copy without outer blanks. */
char *syntax_trim(struct arena *arena, const char *text, size_t length);

/* Changes ASCII letters in place, whatever the locale. */
char *syntax_lower(char *text);

#define SYNTAX_BLANKS " \t"
#define SYNTAX_DIGITS "0123456789"
#define SYNTAX_CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SYNTAX_WORD SYNTAX_CAPITALS "abcdefghijklmnopqrstuvwxyz_" SYNTAX_DIGITS

static inline bool
syntax_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}
