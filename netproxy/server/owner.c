/* The channel to the run's owner: events, and questions whose answer a connection waits for. */
#include <poll.h>

#include "netproxy/client/protocol.h"
#include "netproxy/server/connection.h"

static uv_poll_t channel;

/*
 * Waits for an owner that is behind, so that no event is lost and none piles up here. The system's
 * proxy hangs up on one that stays so, which ends its loop.
 */
int
owner_send(const void *packet, size_t length)
{
	struct pollfd room = { .fd = DOOR_FD_CHANNEL, .events = POLLOUT };

	while (send(DOOR_FD_CHANNEL, packet, length, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
		if (errno != EAGAIN && errno != EINTR)
			return -errno;
		if (poll(&room, 1, server.system ? DOOR_ANSWER_MS : -1) == 0)
			shutdown(DOOR_FD_CHANNEL, SHUT_RDWR);
	}
	return 0;
}

int
owner_tell(const char *event, json_t *fields)
{
	AUTO_JSON json_t *packet = must(json_pack("{ss}", "event", event));
	AUTO_FREE char *text = NULL;

	json_object_update_missing(packet, fields);
	text = must(json_dumps(packet, JSON_COMPACT));
	if (strlen(text) > DOOR_PACKET_MAX)
		return -EMSGSIZE;
	return owner_send(text, strlen(text));
}

bool
owner_ask(struct connection *connection, const char *event, json_t *fields,
	  answer_handler *answered)
{
	static json_int_t questions;

	connection->exchange.question = ++questions;
	connection->exchange.answered = answered;
	json_object_set_new(fields, "id", json_integer(questions));
	if (owner_tell(event, fields) < 0)
		return answered(connection, NULL);
	return connection_enter(connection, STAGE_QUESTION);
}

bool
owner_await(struct connection *connection)
{
	AUTO_JSON json_t *answer = TAKE(connection->exchange.answer);

	if (request_client_left(connection))
		return exchange_abandon(connection, "client");
	return answer && connection->exchange.answered(connection, answer);
}

bool
owner_give_up(struct connection *connection)
{
	return connection->exchange.answered(connection, NULL);
}

/* An answer that comes too late finds nobody waiting. */
static void
deliver(json_t *answer)
{
	json_int_t id = json_integer_value(json_object_get(answer, "id"));

	for (struct connection *each = connections_first(); each; each = each->next)
		if (each->stage == STAGE_QUESTION && each->exchange.question == id) {
			each->exchange.answer = json_incref(answer);
			connection_advance(each);
			return;
		}
}

static void
on_packet(uv_poll_t *poll, int status, UNUSED int events)
{
	static char packet[DOOR_PACKET_MAX];
	ssize_t length = recv(DOOR_FD_CHANNEL, packet, sizeof(packet), 0);

	if (length > 0 && status == 0) {
		AUTO_JSON json_t *answer = json_loadb(packet, length, JSON_ALLOW_NUL, NULL);

		deliver(answer);
	} else if (status < 0 || length == 0 || errno != EAGAIN) {
		uv_stop(poll->loop);
	}
}

int
owner_start(void)
{
	int status = uv_poll_init(uv_default_loop(), &channel, DOOR_FD_CHANNEL);

	if (status < 0)
		return error_set(status, "the proxy has no channel to its owner: %m.");
	return uv_poll_start(&channel, UV_READABLE, on_packet);
}
