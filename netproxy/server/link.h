/*
 * A non-blocking socket, with or without TLS, and the bytes on their way in and out. A call that
 * would block gives -EAGAIN, and is not tried again until link_watch() has seen the socket ready.
 */
#pragma once

#include <uv.h>

#include "base/buffer.h"

#define LINK_READ_SIZE (16 << 10) /* one TLS record */

/* One read, or one head, after placeholders and values of very different lengths were swapped. */
#define LINK_OUTPUT_MAX (4 << 20)

struct link {
	int fd; /* -1 while it is closed */
	struct tls *tls;
	struct buffer input, output;
	int reading_awaits, writing_awaits; /* UV_READABLE, UV_WRITABLE, or 0 to go ahead */

	uv_poll_t *poll; /* the rest is private */
	int watched;
	size_t offered;
	void (*wake)(void *context);
	void *context;
};

/* Takes `fd`, also when it fails. */
int link_open(struct link *link, int fd, void (*wake)(void *context), void *context);
void link_close(struct link *link);

/* Makes closing it a reset, which no peer takes for the end of a message. */
void link_spoil(struct link *link);

/* How many bytes the kernel holds that the peer has yet to take, and still may. */
size_t link_unsent(const struct link *link);

/* Whether the peer has closed both ways. Only a unix socket knows that without a write. */
bool link_is_hung_up(const struct link *link);

/* Makes such a write, of an empty TLS record, unless other bytes are on their way. */
int link_probe(struct link *link);

/* Has `wake` called when what is awaited comes about, and frees the buffers that are empty. */
void link_watch(struct link *link);

/*
 * Reads into `input` if that is empty, and returns how much it holds: 0 at an orderly end. Without
 * TLS, `only_head` leaves all that follows an empty line in the socket.
 */
ssize_t link_fill(struct link *link, bool only_head);

/* Returns whether there was input. A peer may write all that it has before it reads anything. */
bool link_discard(struct link *link);

/* Looks at the socket's next bytes, and leaves them there. */
ssize_t link_peek(struct link *link, void *bytes, size_t size);

/* 0 once `output` is empty. */
int link_flush(struct link *link);

int link_handshake(struct link *link);
