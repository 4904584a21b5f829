/*
 * Scrubs the WebSocket frames that a server sends. A message is searched as one text, however it
 * is cut into frames. Scrubbing changes lengths, so each piece leaves as a fragment of its own.
 */
#pragma once

#include "secrets/swap.h"

#define FRAMES_HEAD_MAX 10
#define FRAMES_CONTROL_MAX 125

/* Start from zeroes. */
struct frames {
	uint8_t head[FRAMES_HEAD_MAX];
	size_t head_length;
	uint64_t left;   /* of the frame's payload, once its head is whole */
	bool in_message; /* the last frame of a message is still to come */
	uint8_t opcode;  /* of the next fragment that is written */
	uint8_t control[FRAMES_CONTROL_MAX];
	size_t control_length;
};

/* Takes any part of the stream. -EBADMSG for a frame that is masked, extended or out of place. */
int frames_scrub(struct frames *frames, struct swap *swap, const char *bytes, size_t length,
		 struct buffer *out);
