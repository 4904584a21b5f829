/* An input is a byte that gives the size of a piece, and the frames that a server sends. */
#include "netproxy/server/frames.h"

#include "tests/fuzz/fuzz.h"

static const struct secret secret = { .placeholder = "<<placeholder>>", .value = "abab/abab\"c" };

static int
scrub(const char *bytes, size_t size, size_t piece, struct buffer *out)
{
	struct frames frames = { 0 };
	struct swap swap = { 0 };
	int status = 0;

	swap_add(&swap, &secret);
	for (size_t at = 0; at < size && status == 0; at += piece)
		status = frames_scrub(&frames, &swap, bytes + at, MIN(piece, size - at), out);
	swap_free(&swap);
	return status;
}

/* Reads the frames as a client would. Each message, and each control frame, ends with a line. */
static void
join(const struct buffer *stream, struct buffer *messages, struct buffer *controls)
{
	const uint8_t *at = (const uint8_t *)buffer_bytes(stream);
	const uint8_t *end = at + buffer_length(stream);
	bool in_message = false;

	while (at < end) {
		bool final = at[0] & 0x80, is_control = at[0] & 8, continues = !(at[0] & 0x0f);
		struct buffer *text = is_control ? controls : messages;
		size_t length;

		REQUIRE(end - at >= 2 && !(at[0] & 0x70) && at[1] <= 126);
		length = at[1] == 126 ? at[2] << 8 | at[3] : at[1];
		at += at[1] == 126 ? 4 : 2;
		REQUIRE(length <= (size_t)(end - at));
		REQUIRE(is_control ? final && length <= FRAMES_CONTROL_MAX
				   : continues == in_message);
		in_message = is_control ? in_message : !final;
		buffer_add(text, at, length);
		buffer_add(text, "\n", final);
		at += length;
	}
}

static void
require_same_and_clean(const struct buffer texts[2])
{
	size_t length = buffer_length(texts);

	REQUIRE(length == buffer_length(texts + 1));
	REQUIRE(memcmp(buffer_bytes(texts), buffer_bytes(texts + 1), length) == 0);
	REQUIRE(!memmem(buffer_bytes(texts), length, secret.value, strlen(secret.value)));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer messages[2], controls[2];
	int status[2];

	if (size == 0)
		return 0;
	for (int cut = 0; cut < 2; cut++) {
		AUTO_BUFFER struct buffer out = { .limit = 1 << 20 };

		messages[cut] = controls[cut] = out;
		status[cut] =
			scrub((const char *)data + 1, size - 1, cut ? data[0] + 1 : size, &out);
		join(&out, &messages[cut], &controls[cut]);
	}
	REQUIRE(status[0] == status[1] && (status[0] == 0 || status[0] == -EBADMSG));
	require_same_and_clean(messages);
	require_same_and_clean(controls);
	accepted += status[0] == 0 && buffer_length(messages) > 0;
	for (int cut = 0; cut < 2; cut++) {
		buffer_free(&messages[cut]);
		buffer_free(&controls[cut]);
	}
	return 0;
}
