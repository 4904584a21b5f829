/*
 * The proxy's HTTP reader. An input is one byte for the kind of message, one for the size of the
 * pieces, and the bytes. Whole or in pieces they must read the same, and as text that is safe to
 * write out again. Prints how many inputs were whole messages.
 */
#include <stdio.h>

#include "base/error.h"
#include "netproxy/http/http.h"
#include "tests/fuzz/fuzz.h"

static void
describe_fields(const struct http_fields *fields, struct buffer *out)
{
	FOR_EACH_IN(field, *fields) {
		REQUIRE(field->name[0] && !strpbrk(field->name, ": \t\r\n"));
		REQUIRE(!strpbrk(field->value, "\r\n"));
		REQUIRE(buffer_printf(out, "%s: %s\n", field->name, field->value) == 0);
	}
}

static void
describe(const struct http_message *message, struct buffer *out)
{
	bool is_request = message->kind == HTTP_KIND_REQUEST;
	const char *start = is_request ? message->target : message->phrase;

	REQUIRE(message->has_head && !strpbrk(start, is_request ? " \t\r\n" : "\r\n"));
	REQUIRE(http_count(message, "Content-Length") + http_count(message, "Transfer-Encoding") <=
		1);
	REQUIRE(message->framing == HTTP_BY_CHUNKS || buffer_length(out) == message->length);
	REQUIRE(buffer_printf(out, "%s %u %zu\n", start, message->status, message->head_size) == 0);
	describe_fields(&message->headers, out);
	describe_fields(&message->trailers, out);
}

/* Leaves `out` empty unless the bytes start with a whole message. */
static void
read_in_pieces(enum http_kind kind, const uint8_t *bytes, size_t size, size_t piece,
	       struct buffer *out)
{
	struct http_message message = { .kind = kind };
	AUTO_BUFFER struct buffer input = { .limit = size };
	size_t fed = 0;
	int status = 0;

	while (status == 0 && !message.complete && (fed < size || buffer_length(&input) > 0)) {
		if (buffer_length(&input) == 0) {
			REQUIRE(buffer_add(&input, bytes + fed, MIN(piece, size - fed)) == 0);
			fed += buffer_length(&input);
		}
		status = http_read(&message, &input, message.has_head ? out : NULL);
	}
	if (message.complete) {
		describe(&message, out);
		REQUIRE(buffer_printf(out, "ends at %zu", fed - buffer_length(&input)) == 0);
	} else {
		buffer_free(out);
	}
	http_reset(&message);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer whole = { .limit = 1 << 20 };
	AUTO_BUFFER struct buffer pieces = { .limit = 1 << 20 };

	if (size < 3)
		return 0;
	read_in_pieces(data[0] % 3, data + 2, size - 2, size, &whole);
	read_in_pieces(data[0] % 3, data + 2, size - 2, data[1] + 1U, &pieces);
	REQUIRE(buffer_length(&whole) == buffer_length(&pieces));
	REQUIRE(memcmp(buffer_bytes(&whole), buffer_bytes(&pieces), buffer_length(&whole)) == 0);
	accepted += buffer_length(&whole) > 0;
	return 0;
}
