/* A client's connection, as the session sees it. The session never waits for a client. */
#pragma once

#include "base/waits.h"
#include "plan/json.h"
#include "run/session/protocol.h"

struct peer {
	int fd;
	struct message incoming;
	struct buffer unsent;
	bool done; /* it is closed once all is sent */
	bool answers;
	/* Its read, while that waits for output. */
	char *reading;
	uint64_t after, read_until;
};

/* Whether it is of our user, and in no sandbox: one may have been shown the socket. */
bool peer_is_ours(int fd);

struct peer *peer_open(int fd);
void peer_free(struct peer *peer);

/* Queues a reply. An event is dropped if the client is far behind. */
void peer_send(struct peer *peer, enum session_reply type, const struct session_answer *answer);

/* Each is the connection's last reply. The first takes `reply` over, and `data` may be NULL. */
void peer_finish(struct peer *peer, json_t *reply, const struct wire_data *data);
void peer_refuse(struct peer *peer, int code); /* with error_text() */

/* Sends what the socket will take. Returns false once the connection is over. */
bool peer_flush(struct peer *peer);
