/* Memory that is freed all at once: a policy, a plan or a result owns one. Start from zeroes. */
#pragma once

#include "base/macros.h"

struct arena {
	struct arena_block *blocks;
};

/* None of these returns NULL: see must(). New memory is zeroed. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
char *arena_copy(struct arena *arena, const char *text) __attribute__((returns_nonnull));
char *arena_copy_bytes(struct arena *arena, const void *bytes, size_t length) /* adds a NUL */
	__attribute__((returns_nonnull));
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2)
	__attribute__((returns_nonnull));
void arena_free(struct arena *arena);
void arena_adopt(struct arena *arena, struct arena *other); /* takes over all that it holds */

#define AUTO_ARENA __attribute__((cleanup(arena_free)))

/*
 * Adds a zeroed element to a list (a struct with `items` and `count`) and points at it.
 * Earlier elements may move. One more zeroed element always follows the last.
 */
#define ARENA_APPEND(arena, list)                                                                  \
	((list).items = arena_grow(arena, (list).items, (list).count, sizeof(*(list).items)),      \
	 &(list).items[(list).count++])
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
	__attribute__((returns_nonnull));

/* `items` is NULL while the list is empty, and otherwise ends with NULL, as execve() wants. */
struct strings {
	char **items;
	size_t count;
};

void strings_add(struct arena *arena, struct strings *list, const char *text); /* copies it */
struct strings strings_copy(struct arena *arena, const struct strings *list);
bool strings_contain(const struct strings *list, const char *text);
bool strings_are_among(const struct strings *part, const struct strings *whole);
char *strings_join(struct arena *arena, const struct strings *list, const char *separator);
