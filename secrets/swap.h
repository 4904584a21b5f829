/* Placeholders become values on the way out, and values placeholders on the way back. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

struct secret {
	const char *name;
	struct strings headers;
	const char *placeholder;
	const char *value; /* holds no control character */
};

bool secret_goes_in(const struct secret *secret, const char *header);

/* The secrets that a request's host may be sent. Start from zeroes. */
struct swap {
	struct swap_state *state;
};

/* The secret must outlive the swap. */
void swap_add(struct swap *swap, const struct secret *secret);
void swap_free(struct swap *swap);

/* Whether a header's value holds the placeholder, as it is or within Basic credentials. */
bool swap_mentions(const struct secret *secret, const char *value);

/*
 * Appends a request header's value to `out`, with the placeholder of each secret whose header
 * this is replaced, within Basic credentials too. Any other placeholder stays as it is.
 */
int swap_substitute(struct swap *swap, const char *name, const char *value, struct buffer *out);

/*
 * Appends what comes back to `out`, with each value, and each encoding of it that is known,
 * replaced. Only a possible start of one is held back, until more comes or `last` is set.
 * `out` needs swap_room() bytes of room.
 */
int swap_scrub(struct swap *swap, const void *bytes, size_t length, bool last, struct buffer *out);

/* The same for a text that stands alone, and may come between two parts of another. */
int swap_scrub_aside(const struct swap *swap, const void *bytes, size_t length, struct buffer *out);
size_t swap_room(const struct swap *swap, size_t length);
