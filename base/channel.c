#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

#define SEND_TIMEOUT_MS 10000

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(CHANNEL_FDS_MAX * sizeof(int))];
};

void
message_free(struct message *message)
{
	while (message->fd_count > 0)
		fd_close(&message->fds[--message->fd_count]);
	arena_free(&message->arena);
	buffer_free(&message->bytes);
}

static int
encode(const struct protocol *protocol, struct channel_header header, const void *fields,
       struct buffer *out)
{
	size_t start = buffer_length(out);
	struct wire wire = { .buffer = out };

	TRY(buffer_add(out, &header, sizeof(header)));
	if (protocol->types[header.type].carry)
		protocol->types[header.type].carry(&wire, (void *)fields);
	header.length = buffer_length(out) - start - sizeof(header);
	if (wire.status < 0 || header.length > protocol->bytes_max) {
		buffer_truncate(out, start);
		return -EMSGSIZE;
	}
	memcpy((char *)buffer_bytes(out) + start, &header, sizeof(header));
	return 0;
}

int
channel_encode(const struct protocol *protocol, unsigned type, const void *fields,
	       struct buffer *out)
{
	return encode(protocol, (struct channel_header){ CHANNEL_MAGIC, .type = type }, fields,
		      out);
}

/* The descriptors go with the first byte. */
static int
send_all(int socket, struct buffer *bytes, const int *fds, size_t count)
{
	union control control = { .header = { .cmsg_len = CMSG_LEN(count * sizeof(int)),
					      .cmsg_level = SOL_SOCKET,
					      .cmsg_type = SCM_RIGHTS } };

	memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	while (buffer_length(bytes) > 0) {
		struct iovec rest = { (void *)buffer_bytes(bytes), buffer_length(bytes) };
		struct msghdr part = { .msg_iov = &rest,
				       .msg_iovlen = 1,
				       .msg_control = &control,
				       .msg_controllen =
					       count ? CMSG_SPACE(count * sizeof(int)) : 0 };
		ssize_t sent = sendmsg(socket, &part, MSG_NOSIGNAL | MSG_DONTWAIT);

		if (sent < 0 && errno != EAGAIN)
			return -errno;
		if (sent < 0 && !fd_await(socket, POLLOUT, clock_deadline(SEND_TIMEOUT_MS)))
			return -ETIMEDOUT;
		if (sent > 0) {
			buffer_drop(bytes, sent);
			count = 0;
		}
	}
	return 0;
}

int
channel_send(int socket, const struct protocol *protocol, unsigned type, const void *fields,
	     const int *fds)
{
	struct channel_header header = { CHANNEL_MAGIC, .type = type };
	AUTO_BUFFER struct buffer bytes = { .limit = sizeof(header) + protocol->bytes_max };
	int present[CHANNEL_FDS_MAX];
	size_t count = 0;

	for (size_t slot = 0; fds && slot < protocol->types[type].slots; slot++) {
		if (fds[slot] >= 0) {
			present[count++] = fds[slot];
			header.slots |= 1U << slot;
		}
	}
	TRY(encode(protocol, header, fields, &bytes));
	return send_all(socket, &bytes, present, count);
}

/* Returns false if there was no room for some of them. */
static bool
collect_fds(const struct cmsghdr *header, struct message *message)
{
	bool fitted = true;

	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		fitted = message->fd_count < CHANNEL_FDS_MAX;
		if (fitted)
			message->fds[message->fd_count++] = fd;
		else
			close(fd);
	}
	return fitted;
}

static int
receive_part(int socket, struct message *message, size_t most)
{
	char chunk[8192];
	union control control;
	struct msghdr part = { .msg_iov = &(struct iovec){ chunk, MIN(most, sizeof(chunk)) },
			       .msg_iovlen = 1,
			       .msg_control = &control,
			       .msg_controllen = sizeof(control) };
	ssize_t got = recvmsg(socket, &part, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	bool fitted = !(part.msg_flags & MSG_CTRUNC);

	if (got <= 0)
		return got == 0 || errno == ECONNRESET ? -EPIPE : -errno;
	for (struct cmsghdr *each = CMSG_FIRSTHDR(&part); each; each = CMSG_NXTHDR(&part, each))
		if (each->cmsg_level == SOL_SOCKET && each->cmsg_type == SCM_RIGHTS)
			fitted &= collect_fds(each, message);
	return fitted ? buffer_add(&message->bytes, chunk, got) : -EBADMSG;
}

static int
receive_up_to(int socket, struct message *message, size_t length, uint64_t deadline)
{
	while (buffer_length(&message->bytes) < length) {
		int status = receive_part(socket, message, length - buffer_length(&message->bytes));

		if (status < 0 && (status != -EAGAIN || !fd_await(socket, POLLIN, deadline)))
			return status;
	}
	return 0;
}

/* They came side by side, and each moves up to its slot. */
static int
place_fds(struct message *message, uint32_t present, size_t slots)
{
	size_t next = message->fd_count;

	if (present >> slots || (size_t)__builtin_popcount(present) != next)
		return -EBADMSG;
	for (size_t slot = slots; slot-- > 0;)
		message->fds[slot] = present >> slot & 1 ? message->fds[--next] : -1;
	message->fd_count = slots;
	return 0;
}

int
channel_receive(int socket, const struct protocol *protocol, struct message *message, void *fields,
		uint64_t deadline)
{
	struct wire wire = { .buffer = &message->bytes, .arena = &message->arena };
	const struct message_type *type;
	struct channel_header header;

	message->bytes.limit = sizeof(header) + protocol->bytes_max;
	TRY(receive_up_to(socket, message, sizeof(header), deadline));
	memcpy(&header, buffer_bytes(&message->bytes), sizeof(header));
	if (header.magic != CHANNEL_MAGIC)
		return -EPROTO;
	if (header.length > protocol->bytes_max)
		return -EMSGSIZE;
	if (header.type >= protocol->count)
		return -EBADMSG;
	TRY(receive_up_to(socket, message, sizeof(header) + header.length, deadline));
	buffer_drop(&message->bytes, sizeof(header));
	type = &protocol->types[message->type = header.type];
	TRY(place_fds(message, header.slots, type->slots));
	if (type->carry)
		type->carry(&wire, fields);
	return wire_finish(&wire);
}

int
channel_pair(int *ours, int *theirs)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*ours = ends[0];
	*theirs = ends[1];
	return 0;
}

static void
carry_errno(struct wire *wire, void *code)
{
	wire_int(wire, code);
}

static const struct message_type lone_fd_types[] = { { carry_errno, 1 } };
static const struct protocol lone_fd = PROTOCOL(lone_fd_types, sizeof(int));

int
channel_send_fd(int socket, int fd)
{
	return channel_send(socket, &lone_fd, 0, &(int){ MIN(fd, 0) }, &fd);
}

int
channel_receive_fd(int socket)
{
	AUTO_MESSAGE struct message message = { 0 };
	int code = 0;

	TRY(channel_receive(socket, &lone_fd, &message, &code, 0));
	TRY(code);
	return message.fds[0] < 0 ? -EBADMSG : fd_take(&message.fds[0]);
}
