/*
 * The one framing of Osabox's private channels, which are unix stream sockets. A message is a
 * header, fields in the form of base/wire.h, and perhaps descriptors. Each direction of a channel
 * has a table of the messages that it takes. No error message is recorded here.
 */
#pragma once

#include "base/wire.h"

/* "OSB" and a version. Change it with any table: the two ends of a socket may differ in age. */
#define CHANNEL_MAGIC UINT32_C(0x0742534f)

#define CHANNEL_FDS_MAX 16

struct channel_header {
	uint32_t magic, type, length;
	uint32_t slots; /* a bit for each slot of `fds` whose descriptor comes with the header */
};

struct message_type {
	void (*carry)(struct wire *wire, void *fields); /* NULL if it has no fields */
	size_t slots;                                   /* for descriptors; any of them may be -1 */
};

struct protocol {
	const struct message_type *types;
	size_t count;
	size_t bytes_max; /* of one message's fields */
};

#define PROTOCOL(types, bytes_max)                                                                 \
	{                                                                                          \
		types, COUNT_OF(types), bytes_max                                                  \
	}

/* A message that is being received. Start from zeroes. */
struct message {
	unsigned type;
	int fds[CHANNEL_FDS_MAX]; /* by slot; fd_take() those that are to outlive the message */
	size_t fd_count;          /* of entries in `fds` */
	struct arena arena;       /* holds what the fields point at */
	struct buffer bytes;      /* what has come of it so far */
};

/* Closes and frees what it holds. It is then as good as new. */
void message_free(struct message *message);

#define AUTO_MESSAGE __attribute__((cleanup(message_free)))

/*
 * Sends a message whole, with one of `fds` for each slot of its type. Raises no SIGPIPE.
 * -EMSGSIZE: the fields are too long. -ETIMEDOUT: the peer took nothing for ten seconds.
 */
int channel_send(int socket, const struct protocol *protocol, unsigned type, const void *fields,
		 const int *fds);

/* Appends a message with no descriptors to `out`, for a caller that writes it by itself. */
int channel_encode(const struct protocol *protocol, unsigned type, const void *fields,
		   struct buffer *out);

/*
 * Receives one message, and reads no byte of the next. Takes bytes from anyone.
 *
 * -EAGAIN: it was not whole by `deadline` (base/clock.h); call again with the same `message`.
 * -EPIPE: the peer has gone. -EPROTO: `bytes` holds something else than a header of this version.
 * -EMSGSIZE, -EBADMSG: it is too long, or malformed.
 */
int channel_receive(int socket, const struct protocol *protocol, struct message *message,
		    void *fields, uint64_t deadline);

/* Makes the two ends of a channel. */
int channel_pair(int *ours, int *theirs);

/*
 * For a channel whose one message is a descriptor, or the negative errno for which there is none.
 * The second does not wait, and returns what was sent.
 */
int channel_send_fd(int socket, int fd);
int channel_receive_fd(int socket);
