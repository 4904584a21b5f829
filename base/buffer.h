/*
 * A bounded queue of bytes that wipes what it held. Start from { .limit = N }.
 * Adding past the limit gives -EMSGSIZE and adds nothing; taking too much gives -ENODATA.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

struct buffer {
	size_t limit;
	/*
	 * For bytes that are no secret and may be many. Past 1 MiB such a buffer is not wiped. It
	 * grows without a copy, and gives its pages back as their bytes are dropped.
	 */
	bool bulk;
	char *memory; /* the rest is private */
	size_t start, end, allocated;
};

/* The bytes held, followed by a NUL. Valid until the buffer next changes. */
const char *buffer_bytes(const struct buffer *buffer) __attribute__((returns_nonnull));
size_t buffer_length(const struct buffer *buffer);
size_t buffer_room(const struct buffer *buffer);

int buffer_add(struct buffer *buffer, const void *bytes, size_t length);
int buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
int buffer_take(struct buffer *buffer, void *bytes, size_t length);
void buffer_drop(struct buffer *buffer, size_t length);     /* at most what it holds */
void buffer_truncate(struct buffer *buffer, size_t length); /* keeps that many bytes at most */

/* Moves the first `length` bytes, a piece at a time, so that bulk is never held twice. */
int buffer_move(struct buffer *to, struct buffer *from, size_t length);

/* One read() or write(). Returns the bytes moved, 0 at the end of input, or a negative errno. */
ssize_t buffer_read(struct buffer *buffer, int fd);
ssize_t buffer_write(struct buffer *buffer, int fd);

/* Reads to the end of input; -EMSGSIZE if that is more than the limit. */
int buffer_read_all(struct buffer *buffer, int fd);

/* Wipes and frees the memory. The buffer stays usable, with its limit. */
void buffer_free(struct buffer *buffer);

/* The same without the wipe, which in a forked child would first copy every page. */
void buffer_abandon(struct buffer *buffer);

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
