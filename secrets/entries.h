/*
 * What a vault holds: a buffer of entries, each a name in lower case, a NUL, a value and a NUL.
 * No message quotes a value, nor a name that is refused, which may be a value out of place.
 */
#pragma once

#include "base/buffer.h"

#define SECRET_NAME_MAX 128
#define SECRET_VALUE_MIN 8 /* a shorter one would be found, and replaced, in ordinary replies */
#define SECRET_VALUE_MAX 8192
#define ENTRIES_COUNT_MAX 1024
#define ENTRIES_SIZE_MAX (1U << 20) /* the buffer's limit */

int entries_check_name(const char *name);

/* Whether bytes from outside are such entries. The functions below rely on it. */
bool entries_are_valid(const struct buffer *entries);

/* The name of the first entry (given NULL) or of the next, or NULL at the end. */
const char *entries_next(const struct buffer *entries, const char *name);
const char *entries_value(const char *name);

/* These ignore the name's letter case. */
const char *entries_find(const struct buffer *entries, const char *name); /* the value, or NULL */
bool entries_remove(struct buffer *entries, const char *name);            /* whether it was there */

/* Adds or replaces. After a failure, the name's old value may be gone from the buffer. */
int entries_set(struct buffer *entries, const char *name, const char *value, size_t length);
