/* Reads one HTTP/1.1 response as its bytes arrive. Interim ones and trailers are passed over. */
#pragma once

#include "netproxy/http/http.h"

/* Each gives a negative errno with a message, or 0. `head` gives RESPONSE_ENOUGH to end there. */
struct response_sink {
	int (*head)(void *context, const struct http_message *response);
	int (*body)(void *context, const char *bytes, size_t length);
	void *context;
};

#define RESPONSE_ENOUGH 1

struct response {
	struct http_message message;
	struct response_sink sink;
	bool done;
};

void response_init(struct response *response, const char *method, struct response_sink sink);

/* Call until `done`. A length of 0 is the end of input, and an error if the response was cut. */
int response_feed(struct response *response, const char *bytes, size_t length);

void response_free(struct response *response);

#define AUTO_RESPONSE __attribute__((cleanup(response_free)))
