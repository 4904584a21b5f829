#include "netproxy/server/frames.h"

#include "base/error.h"

/* A head's first byte */
#define FINAL 0x80
#define EXTENDED 0x70
#define OPCODE 0x0f

/* Its second: a length, or one of these */
#define LENGTH_IN_2 126
#define LENGTH_IN_8 127

#define CLOSE_CODE_SIZE 2

enum opcode {
	CONTINUATION,
	TEXT,
	BINARY,
	CLOSE = 8,
	PING,
	PONG
};

static size_t
head_size(uint8_t second)
{
	return second == LENGTH_IN_8 ? 10 : second == LENGTH_IN_2 ? 4 : 2;
}

static bool
has_head(const struct frames *frames)
{
	return frames->head_length == head_size(frames->head[1]);
}

static int
begin_frame(struct frames *frames)
{
	const uint8_t *head = frames->head;
	uint8_t opcode = head[0] & OPCODE;

	if ((head[0] & EXTENDED) || head[1] > LENGTH_IN_8)
		return -EBADMSG;
	frames->left = head[1] < LENGTH_IN_2 ? head[1] : 0;
	for (size_t i = 2; i < frames->head_length; i++)
		frames->left = frames->left << 8 | head[i];
	frames->control_length = 0;
	if (opcode >= CLOSE)
		return opcode <= PONG && (head[0] & FINAL) && frames->left <= FRAMES_CONTROL_MAX
			       ? 0
			       : -EBADMSG;
	if (opcode > BINARY || frames->in_message != (opcode == CONTINUATION))
		return -EBADMSG;
	if (opcode != CONTINUATION)
		frames->opcode = opcode;
	frames->in_message = !(head[0] & FINAL);
	return 0;
}

static int
write_frame(uint8_t first, const struct buffer *payload, struct buffer *out)
{
	uint64_t length = buffer_length(payload);
	uint8_t head[FRAMES_HEAD_MAX] = { first, length > UINT16_MAX ? LENGTH_IN_8
								     : MIN(length, LENGTH_IN_2) };
	size_t size = head_size(head[1]);

	for (size_t i = size; i-- > 2; length >>= 8)
		head[i] = length & UINT8_MAX;
	TRY(buffer_add(out, head, size));
	return buffer_add(out, buffer_bytes(payload), buffer_length(payload));
}

/* A control frame cannot be cut into fragments, so one that has grown too long loses its text. */
static int
pass_control(struct frames *frames, const struct swap *swap, const char *bytes, size_t length,
	     struct buffer *out)
{
	AUTO_BUFFER struct buffer clean = { .limit = swap_room(swap, FRAMES_CONTROL_MAX) };

	memcpy(frames->control + frames->control_length, bytes, length);
	frames->control_length += length;
	if (frames->left > 0)
		return 0;
	TRY(swap_scrub_aside(swap, frames->control, frames->control_length, &clean));
	if (buffer_length(&clean) > FRAMES_CONTROL_MAX)
		buffer_truncate(&clean, CLOSE_CODE_SIZE);
	return write_frame(frames->head[0], &clean, out);
}

static int
pass_data(struct frames *frames, struct swap *swap, const char *bytes, size_t length,
	  struct buffer *out)
{
	AUTO_BUFFER struct buffer clean = { .limit = swap_room(swap, length) };
	bool last = frames->left == 0 && !frames->in_message;

	TRY(swap_scrub(swap, bytes, length, last, &clean));
	if (buffer_length(&clean) == 0 && !last)
		return 0;
	TRY(write_frame(frames->opcode | (last ? FINAL : 0), &clean, out));
	frames->opcode = CONTINUATION;
	return 0;
}

int
frames_scrub(struct frames *frames, struct swap *swap, const char *bytes, size_t length,
	     struct buffer *out)
{
	for (const char *end = bytes + length; bytes < end;) {
		size_t piece;

		if (!has_head(frames)) {
			frames->head[frames->head_length++] = *bytes++;
			if (!has_head(frames))
				continue;
			TRY(begin_frame(frames));
		}
		piece = MIN(frames->left, (size_t)(end - bytes));
		frames->left -= piece;
		if ((frames->head[0] & OPCODE) >= CLOSE)
			TRY(pass_control(frames, swap, bytes, piece, out));
		else
			TRY(pass_data(frames, swap, bytes, piece, out));
		bytes += piece;
		if (frames->left == 0)
			frames->head_length = 0;
	}
	return 0;
}
