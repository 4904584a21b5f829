#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

#define BLOCK_SIZE 4000
#define FIRST_ROOM 4

struct arena_block {
	struct arena_block *next;
	size_t used, size;
	alignas(max_align_t) char bytes[];
};

void *
arena_alloc(struct arena *arena, size_t size)
{
	struct arena_block *block = arena->blocks;

	if (size > PTRDIFF_MAX)
		must(NULL);
	size = roundup(size, alignof(max_align_t));
	if (!block || block->size - block->used < size) {
		size_t room = MAX(size, BLOCK_SIZE);

		block = must(calloc(1, sizeof(*block) + room));
		block->size = room;
		block->next = arena->blocks;
		arena->blocks = block;
	}
	block->used += size;
	return block->bytes + block->used - size;
}

char *
arena_copy_bytes(struct arena *arena, const void *bytes, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);

	return length ? memcpy(copy, bytes, length) : copy;
}

char *
arena_copy(struct arena *arena, const char *text)
{
	return arena_copy_bytes(arena, text, strlen(text));
}

char *
arena_printf(struct arena *arena, const char *format, ...)
{
	char attempt[256], *text;
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(attempt, sizeof(attempt), format, arguments);
	va_end(arguments);
	if (length < 0)
		must(NULL);
	if ((size_t)length < sizeof(attempt))
		return arena_copy_bytes(arena, attempt, length);
	text = arena_alloc(arena, (size_t)length + 1);
	va_start(arguments, format);
	vsnprintf(text, (size_t)length + 1, format, arguments);
	va_end(arguments);
	return text;
}

void
arena_adopt(struct arena *arena, struct arena *other)
{
	struct arena_block **end = &arena->blocks;

	while (*end)
		end = &(*end)->next;
	*end = TAKE(other->blocks);
}

void
arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
}

/* A list's room is implied by its count: it doubles whenever the count is a power of two. */
void *
arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
	void *larger;

	if (items && (count < FIRST_ROOM || !powerof2(count)))
		return items;
	larger = arena_alloc(arena, (MAX(2 * count, FIRST_ROOM) + 1) * size);
	return items ? memcpy(larger, items, count * size) : larger;
}

void
strings_add(struct arena *arena, struct strings *list, const char *text)
{
	char *copy = arena_copy(arena, text);

	*ARENA_APPEND(arena, *list) = copy;
}

struct strings
strings_copy(struct arena *arena, const struct strings *list)
{
	struct strings copy = { 0 };

	FOR_EACH_IN(item, *list)
		strings_add(arena, &copy, *item);
	return copy;
}

bool
strings_contain(const struct strings *list, const char *text)
{
	FOR_EACH_IN(item, *list)
		if (same(*item, text))
			return true;
	return false;
}

bool
strings_are_among(const struct strings *part, const struct strings *whole)
{
	FOR_EACH_IN(item, *part)
		if (!strings_contain(whole, *item))
			return false;
	return true;
}

char *
strings_join(struct arena *arena, const struct strings *list, const char *separator)
{
	size_t size = 1;
	char *joined, *end;

	FOR_EACH_IN(item, *list)
		size += strlen(*item) + strlen(separator);
	joined = end = arena_alloc(arena, size);
	FOR_EACH_IN(item, *list)
		end = stpcpy(item == list->items ? end : stpcpy(end, separator), *item);
	return joined;
}
