/* Reads one HTTP/1.1 response as its bytes arrive. Interim ones and trailers are passed over. */
#pragma once

#include <http_parser.h>

#include "base/arena.h"
#include "base/buffer.h"

struct header {
	const char *name, *value;
};

struct headers {
	struct header *items;
	size_t count;
};

/* The first of that name, in any letter case, or NULL. */
const char *headers_find(const struct headers *headers, const char *name);

struct response;

/* Each gives a negative errno with a message, or 0. `head` gives RESPONSE_ENOUGH to end there. */
struct response_sink {
	int (*head)(void *context, const struct response *response);
	int (*body)(void *context, const char *bytes, size_t length);
	void *context;
};

#define RESPONSE_ENOUGH 1

struct response {
	unsigned status;
	const char *phrase;
	struct headers headers;
	bool done;

	struct arena arena; /* the rest is private */
	struct response_sink sink;
	http_parser parser;
	struct buffer piece;
	const char **piece_for;
	bool to_head_request, in_value, in_body;
	int code;
};

void response_init(struct response *response, const char *method, struct response_sink sink);

/* Call until `done`. A length of 0 is the end of input, and an error if the response was cut. */
int response_feed(struct response *response, const char *bytes, size_t length);

void response_free(struct response *response);

#define AUTO_RESPONSE __attribute__((cleanup(response_free)))
