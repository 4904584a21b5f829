#include "run/session/peer.h"

#include "base/fd.h"
#include "base/socket.h"

#define STATUS_BYTES_MAX (1 << 20) /* it lists every group */

#define EVENT_BACKLOG_MAX (1 << 20)

/* A process in a sandbox has a second pid, which would be on the same line. */
bool
peer_is_ours(int fd)
{
	AUTO_BUFFER struct buffer status = { .limit = STATUS_BYTES_MAX };
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int file = -1;
	struct ucred caller;

	if (socket_peer(fd, &caller) < 0 || caller.uid != geteuid())
		return false;
	file = open(arena_printf(&arena, "/proc/%d/status", caller.pid), O_RDONLY | O_CLOEXEC);
	return buffer_read_all(&status, file) >= 0 &&
	       strstr(buffer_bytes(&status), arena_printf(&arena, "\nNSpid:\t%d\n", caller.pid));
}

struct peer *
peer_open(int fd)
{
	struct peer *peer = must(malloc(sizeof(*peer)));

	*peer = (struct peer){ fd, .unsent.limit = 2 * session_replies.bytes_max };
	return peer;
}

void
peer_free(struct peer *peer)
{
	fd_close(&peer->fd);
	message_free(&peer->incoming);
	buffer_free(&peer->unsent);
	free(peer->reading);
	free(peer);
}

void
peer_send(struct peer *peer, enum session_reply type, const struct session_answer *answer)
{
	if (type != REPLY_EVENT || buffer_length(&peer->unsent) < EVENT_BACKLOG_MAX)
		channel_encode(&session_replies, type, answer, &peer->unsent);
	peer_flush(peer);
}

void
peer_finish(struct peer *peer, json_t *reply, const struct wire_data *data)
{
	AUTO_FREE char *text = must(json_dumps(reply, JSON_COMPACT));
	struct session_answer answer = { .text = text };

	if (data)
		answer.data = *data;
	peer_send(peer, REPLY_DONE, &answer);
	json_decref(reply);
	peer->done = true;
}

void
peer_refuse(struct peer *peer, int code)
{
	peer_send(peer, REPLY_REFUSED,
		  &(struct session_answer){ .text = error_text(), .code = code });
	peer->done = true;
}

bool
peer_flush(struct peer *peer)
{
	ssize_t sent = buffer_length(&peer->unsent) > 0 ? buffer_write(&peer->unsent, peer->fd) : 0;

	return (sent >= 0 || sent == -EAGAIN) && (!peer->done || buffer_length(&peer->unsent) > 0);
}
