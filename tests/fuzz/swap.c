/* An input is a byte that gives the size of a chunk, and a text: a header's value, and a reply. */
#include <assert.h>

#include "secrets/swap.h"

static char *headers[] = { "Authorization" };
static const struct secret secret = { "api", { headers, 1 }, "<<placeholder>>", "abab/abab\"c" };
static struct swap swap;

static void
scrub(const struct buffer *text, size_t chunk, struct buffer *out)
{
	for (size_t at = 0; at < buffer_length(text); at += chunk) {
		size_t left = buffer_length(text) - at, length = MIN(chunk, left);

		out->limit = buffer_length(out) + swap_room(&swap, length);
		assert(swap_scrub(&swap, buffer_bytes(text) + at, length, length == left, out) ==
		       0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer text = { .limit = size };
	AUTO_BUFFER struct buffer sent = { .limit = 2 * size };
	AUTO_BUFFER struct buffer whole = { 0 };
	AUTO_BUFFER struct buffer pieces = { 0 };

	if (size == 0)
		return 0;
	if (!swap.state)
		swap_add(&swap, &secret);
	buffer_add(&text, data + 1, size - 1);

	assert(swap_substitute(&swap, headers[0], buffer_bytes(&text), &sent) == 0);
	assert(swap_mentions(&secret, buffer_bytes(&text)) !=
	       same(buffer_bytes(&text), buffer_bytes(&sent)));

	scrub(&text, size, &whole);
	scrub(&text, data[0] + 1, &pieces);
	assert(buffer_length(&whole) == buffer_length(&pieces));
	assert(memcmp(buffer_bytes(&whole), buffer_bytes(&pieces), buffer_length(&whole)) == 0);
	assert(!memmem(buffer_bytes(&whole), buffer_length(&whole), secret.value,
		       strlen(secret.value)));
	return 0;
}
