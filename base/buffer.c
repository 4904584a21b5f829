#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SMALLEST_READ 4095
#define BULK_PIECE ((size_t)1 << 20) /* a whole number of pages */

const char *
buffer_bytes(const struct buffer *buffer)
{
	return buffer->memory ? buffer->memory + buffer->start : "";
}

size_t
buffer_length(const struct buffer *buffer)
{
	return buffer->end - buffer->start;
}

size_t
buffer_room(const struct buffer *buffer)
{
	return buffer->limit - buffer_length(buffer);
}

static bool
holds_bulk(const struct buffer *buffer)
{
	return buffer->bulk && buffer->allocated > BULK_PIECE;
}

/* Makes space for `more` bytes and a NUL. realloc() would leave a copy behind unwiped. */
static char *
reserve(struct buffer *buffer, size_t more)
{
	size_t length = buffer_length(buffer);
	size_t size = MAX(length + more, MIN(2 * buffer->allocated, buffer->limit)) + 1;

	if (buffer->allocated - buffer->end > more)
		return buffer->memory + buffer->end;
	if (buffer->allocated - length > more) {
		memmove(buffer->memory, buffer_bytes(buffer), length + 1);
	} else if (holds_bulk(buffer)) {
		memmove(buffer->memory, buffer_bytes(buffer), length + 1);
		buffer->memory = must(realloc(buffer->memory, size));
		buffer->allocated = size;
	} else {
		char *larger = memcpy(must(malloc(size)), buffer_bytes(buffer), length + 1);

		buffer_free(buffer);
		buffer->memory = larger;
		buffer->allocated = size;
	}
	buffer->start = 0;
	buffer->end = length;
	return buffer->memory + length;
}

static void
commit(struct buffer *buffer, size_t length)
{
	buffer->end += length;
	buffer->memory[buffer->end] = '\0';
}

int
buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
	if (length > buffer_room(buffer))
		return -EMSGSIZE;
	if (length > 0) {
		memcpy(reserve(buffer, length), bytes, length);
		commit(buffer, length);
	}
	return 0;
}

int
buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);
	if (length < 0 || (size_t)length > buffer_room(buffer))
		return -EMSGSIZE;
	va_start(arguments, format);
	vsnprintf(reserve(buffer, length), (size_t)length + 1, format, arguments);
	va_end(arguments);
	commit(buffer, length);
	return 0;
}

int
buffer_take(struct buffer *buffer, void *bytes, size_t length)
{
	if (length > buffer_length(buffer))
		return -ENODATA;
	memcpy(bytes, buffer_bytes(buffer), length);
	buffer_drop(buffer, length);
	return 0;
}

/* Gives back each aligned piece of memory that ends between `old_start` and the start. */
static void
release_dropped(struct buffer *buffer, size_t old_start)
{
	size_t first = -(uintptr_t)buffer->memory % BULK_PIECE;
	size_t before = (MAX(old_start, first) - first) / BULK_PIECE;
	size_t after = (MAX(buffer->start, first) - first) / BULK_PIECE;

	if (after > before)
		madvise(buffer->memory + first + before * BULK_PIECE, (after - before) * BULK_PIECE,
			MADV_DONTNEED);
}

void
buffer_truncate(struct buffer *buffer, size_t length)
{
	if (length >= buffer_length(buffer))
		return;
	buffer->end = buffer->start + length;
	buffer->memory[buffer->end] = '\0';
}

void
buffer_drop(struct buffer *buffer, size_t length)
{
	size_t old_start = buffer->start;

	buffer->start += MIN(length, buffer_length(buffer));
	if (holds_bulk(buffer))
		release_dropped(buffer, old_start);
}

int
buffer_move(struct buffer *to, struct buffer *from, size_t length)
{
	if (length > buffer_length(from))
		return -ENODATA;
	if (length > buffer_room(to))
		return -EMSGSIZE;
	for (size_t piece; (piece = MIN(length, BULK_PIECE)) > 0; length -= piece) {
		buffer_add(to, buffer_bytes(from), piece);
		buffer_drop(from, piece);
	}
	return 0;
}

ssize_t
buffer_read(struct buffer *buffer, int fd)
{
	size_t spare = buffer->allocated ? buffer->allocated - buffer_length(buffer) - 1 : 0;
	size_t wanted = MIN(buffer_room(buffer), MAX(spare, SMALLEST_READ));
	ssize_t got;

	if (wanted == 0)
		return -EMSGSIZE;
	got = TEMP_FAILURE_RETRY(read(fd, reserve(buffer, wanted), wanted));
	if (got < 0)
		return -errno;
	commit(buffer, got);
	return got;
}

ssize_t
buffer_write(struct buffer *buffer, int fd)
{
	ssize_t sent = TEMP_FAILURE_RETRY(write(fd, buffer_bytes(buffer), buffer_length(buffer)));

	if (sent < 0)
		return -errno;
	buffer_drop(buffer, sent);
	return sent;
}

int
buffer_read_all(struct buffer *buffer, int fd)
{
	ssize_t got;
	char more;

	while ((got = buffer_read(buffer, fd)) > 0)
		;
	if (got == -EMSGSIZE && read(fd, &more, 1) == 0)
		return 0;
	return (int)got;
}

void
buffer_free(struct buffer *buffer)
{
	if (buffer->memory && !holds_bulk(buffer))
		explicit_bzero(buffer->memory, buffer->allocated);
	buffer_abandon(buffer);
}

void
buffer_abandon(struct buffer *buffer)
{
	free(buffer->memory);
	*buffer = (struct buffer){ .limit = buffer->limit, .bulk = buffer->bulk };
}
