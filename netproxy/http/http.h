/*
 * Reads one HTTP/1 message, a piece at a time. It accepts only what can be read in one way, and
 * only text that is safe to write out again: names are tokens, and nothing holds a line's end.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

#define HTTP_HEAD_MAX (64 << 10) /* also of the trailers, and of a chunk's first line */
#define HTTP_TARGET_MAX (16 << 10)
#define HTTP_FIELDS_MAX 256

enum http_kind {
	HTTP_KIND_REQUEST,
	HTTP_KIND_RESPONSE,
	HTTP_KIND_BARE_RESPONSE, /* to HEAD or CONNECT: no body, whatever it says */
};

enum http_framing {
	HTTP_NO_BODY,
	HTTP_BY_LENGTH,
	HTTP_BY_CHUNKS,
	HTTP_BY_CLOSE,
};

struct http_field {
	const char *name, *value;
};

struct http_fields {
	struct http_field *items;
	size_t count;
};

/* Start from zeroes and a `kind`. The fields below `has_head` are valid once it is set. */
struct http_message {
	enum http_kind kind;
	struct http_reader *reader; /* NULL until a byte has come */
	struct arena arena;
	bool has_head, complete;

	const char *method, *target; /* of a request */
	const char *phrase;          /* of a response */
	unsigned status;
	bool legacy;     /* HTTP/1.0 */
	bool persistent; /* another message may follow it */
	enum http_framing framing;
	uint64_t length;
	size_t head_size;
	struct http_fields headers, trailers;
};

/*
 * Takes bytes from `input`, and stops after the head and after the message. The content goes to
 * `body`, which needs room for all of `input`, and may be NULL while the head is being read.
 * Fails with a message: -EMSGSIZE and -ENAMETOOLONG past a limit, else -EBADMSG.
 */
int http_read(struct http_message *message, struct buffer *input, struct buffer *body);

/* Leaves it ready for another message of its kind. */
void http_reset(struct http_message *message);

/* The value of the first header of that name, or NULL; and how many there are. */
const char *http_find(const struct http_message *message, const char *name);
size_t http_count(const struct http_message *message, const char *name);

/* Whether any header of that name has `token` in its list. */
bool http_lists(const struct http_message *message, const char *name, const char *token);
