#include "netproxy/server/link.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "netproxy/tls/tls.h"

/*
 * Keepalive stops a router from forgetting a connection while an origin is silent, and finds a peer
 * that has gone. A unix socket needs none of these, and refuses most.
 */
static void
set_tcp_options(int fd)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, 60 },
		{ IPPROTO_TCP, TCP_KEEPINTVL, 15 },
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
	};

	FOR_EACH(option, options)
		(void)setsockopt(fd, option->level, option->name, &option->value, sizeof(int));
}

int
link_open(struct link *link, int fd, void (*wake)(void *context), void *context)
{
	AUTO_FREE uv_poll_t *poll = must(malloc(sizeof(*poll)));
	int status = uv_poll_init(uv_default_loop(), poll, fd);

	if (status < 0) {
		close(fd);
		return status;
	}
	set_tcp_options(fd);
	poll->data = link;
	*link = (struct link){
		.fd = fd,
		.input.limit = LINK_READ_SIZE,
		.output.limit = LINK_OUTPUT_MAX,
		.poll = TAKE(poll),
		.wake = wake,
		.context = context,
	};
	return 0;
}

static void
free_handle(uv_handle_t *handle)
{
	free(handle);
}

void
link_close(struct link *link)
{
	if (link->fd < 0)
		return;
	tls_close(link->tls, false);
	uv_close((uv_handle_t *)link->poll, free_handle);
	close(link->fd);
	buffer_free(&link->input);
	buffer_free(&link->output);
	*link = (struct link){ .fd = -1 };
}

void
link_spoil(struct link *link)
{
	const struct linger reset = { .l_onoff = 1 };

	(void)setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
}

size_t
link_unsent(const struct link *link)
{
	struct tcp_info tcp;
	int queued;

	/* Closing a unix socket loses nothing. A reset from the peer leaves the count as it was. */
	if (getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){ sizeof(tcp) }) < 0 ||
	    tcp.tcpi_state == TCP_CLOSE || ioctl(link->fd, SIOCOUTQ, &queued) < 0)
		return 0;
	return queued;
}

bool
link_is_hung_up(const struct link *link)
{
	return poll(&(struct pollfd){ .fd = link->fd }, 1, 0) > 0;
}

int
link_probe(struct link *link)
{
	if (!link->tls || buffer_length(&link->output) > 0 || link_unsent(link) > 0)
		return 0;
	return tls_write_empty(link->tls);
}

static void
on_ready(uv_poll_t *poll, int status, int events)
{
	struct link *link = poll->data;

	if (status < 0) { /* libuv has stopped watching, and the next call will say what is wrong */
		link->watched = 0;
		events = UV_READABLE | UV_WRITABLE;
	}
	link->reading_awaits &= ~events;
	link->writing_awaits &= ~events;
	link->wake(link->context);
}

void
link_watch(struct link *link)
{
	int events = link->reading_awaits | link->writing_awaits;

	if (link->fd < 0)
		return;
	if (events != link->watched)
		uv_poll_start(link->poll, events, on_ready); /* no events stops it */
	link->watched = events;
	if (buffer_length(&link->input) == 0)
		buffer_free(&link->input);
	if (buffer_length(&link->output) == 0)
		buffer_free(&link->output);
}

static ssize_t
note_tls(ssize_t result, int *awaits)
{
	if (result != TLS_WANT_READ && result != TLS_WANT_WRITE)
		return result;
	*awaits = result == TLS_WANT_READ ? UV_READABLE : UV_WRITABLE;
	return -EAGAIN;
}

static ssize_t
receive(struct link *link, void *bytes, size_t size, int flags)
{
	ssize_t got = recv(link->fd, bytes, size, flags);

	if (got < 0 && errno == EAGAIN)
		link->reading_awaits = UV_READABLE;
	return got < 0 ? -errno : got;
}

ssize_t
link_peek(struct link *link, void *bytes, size_t size)
{
	return link->reading_awaits ? -EAGAIN : receive(link, bytes, size, MSG_PEEK);
}

/* An earlier read may have ended anywhere in a line, so the first line counts as empty if short. */
static ssize_t
receive_head(struct link *link, char *bytes, size_t size)
{
	ssize_t got = link_peek(link, bytes, size), line = 0;

	for (ssize_t i = 0; i < got; i++) {
		if (bytes[i] != '\n')
			continue;
		if (i - line <= 1)
			return receive(link, bytes, i + 1, 0);
		line = i + 1;
	}
	return got > 0 ? receive(link, bytes, got, 0) : got;
}

ssize_t
link_fill(struct link *link, bool only_head)
{
	static char bytes[LINK_READ_SIZE];
	ssize_t got;

	if (buffer_length(&link->input) > 0)
		return (ssize_t)buffer_length(&link->input);
	if (link->reading_awaits)
		return -EAGAIN;
	if (link->tls)
		got = note_tls(tls_read(link->tls, bytes, sizeof(bytes)), &link->reading_awaits);
	else if (only_head)
		got = receive_head(link, bytes, sizeof(bytes));
	else
		got = receive(link, bytes, sizeof(bytes), 0);
	if (got > 0)
		TRY(buffer_add(&link->input, bytes, got));
	return got;
}

bool
link_discard(struct link *link)
{
	ssize_t got = link_fill(link, false);

	buffer_drop(&link->input, SIZE_MAX);
	return got > 0;
}

static int
send_some(struct link *link)
{
	ssize_t sent;

	if (!link->tls) {
		sent = buffer_write(&link->output, link->fd);
		if (sent == -EAGAIN)
			link->writing_awaits = UV_WRITABLE;
		return sent < 0 ? (int)sent : 0;
	}
	/* A write that had to wait is repeated as it was, even if more has been added since. */
	if (link->offered == 0)
		link->offered = buffer_length(&link->output);
	sent = tls_write(link->tls, buffer_bytes(&link->output), link->offered);
	TRY(note_tls(sent, &link->writing_awaits));
	link->offered = 0;
	buffer_drop(&link->output, sent);
	return 0;
}

int
link_flush(struct link *link)
{
	while (buffer_length(&link->output) > 0)
		TRY(link->writing_awaits ? -EAGAIN : send_some(link));
	return 0;
}

int
link_handshake(struct link *link)
{
	if (link->reading_awaits)
		return -EAGAIN;
	return (int)note_tls(tls_handshake(link->tls), &link->reading_awaits);
}
