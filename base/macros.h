/* Small language helpers that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define UNUSED __attribute__((unused))

/* Points `item` at each element of a fixed array. */
#define FOR_EACH(item, array)                                                                      \
	for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)

/* Points `item` at each element of a list: any struct with `items` and `count`. */
#define FOR_EACH_IN(item, list)                                                                    \
	for (__typeof__(*(list).items) *item = (list).items;                                       \
	     (item) && (item) < (list).items + (list).count; (item)++)

/* Passes a pointer through, or ends the program with status 125 if an allocation failed. */
static inline __attribute__((returns_nonnull)) void *
must(void *allocated)
{
	static const char message[] = "osabox: out of memory.\n";

	if (!allocated) {
		(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
		_exit(125);
	}
	return allocated;
}

static inline void
free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FREE __attribute__((cleanup(free_pointer)))

/* Hands a pointer over, so that its cleanup attribute no longer fires. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken = (pointer);                                             \
		(pointer) = NULL;                                                                  \
		taken;                                                                             \
	})

static inline bool
same(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}
