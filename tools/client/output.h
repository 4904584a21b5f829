/* Where a fetched response goes: streamed as it is, or gathered into one JSON object. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "tools/client/response.h"

struct output {
	const char *path; /* NULL for stdout. But for JSON, an error status leaves it as it was */
	bool with_head, as_json;

	unsigned status; /* the rest is private */
	char phrase[64];
	bool is_plain_text;
	int fd, file;
	struct buffer body; /* all of it for JSON, else the start of an error's */
	json_t *headers;
};

/* Set the first three fields before, and call output_free() after. */
struct response_sink output_start(struct output *output);

/* Call once the whole response has come from `url`. */
int output_finish(struct output *output, const char *url);

/* -EREMOTEIO for a status of 400 or more, with the reason that came as its body. */
int output_check_status(const struct output *output, const char *host);

void output_free(struct output *output);
