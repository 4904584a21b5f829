#include "netproxy/server/supervisor.h"

#include <poll.h>
#include <uv.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "netproxy/server/server.h"

static void (*deliver)(json_t *answer);

static int
receive(enum proxy_request type, struct message *message, struct proxy_fields *fields,
	uint64_t deadline)
{
	TRY(channel_receive(PROXY_CHANNEL_FD, server.system ? &to_system_proxy : &to_user_proxy,
			    message, fields, deadline));
	return message->type == type ? 0 : -EBADMSG;
}

int
supervisor_receive(enum proxy_request type, struct message *message, struct sandbox_plan *plan,
		   uint64_t timeout_ms)
{
	int status = receive(type, message, &(struct proxy_fields){ .plan = plan },
			     clock_deadline(timeout_ms));

	return status == -EAGAIN ? -ETIMEDOUT : status;
}

static void
on_readable(uv_poll_t *poll, int status, UNUSED int events)
{
	static struct message message;
	struct proxy_fields fields = { 0 };
	AUTO_JSON json_t *answer = NULL;

	if (status == 0)
		status = receive(PROXY_ANSWER, &message, &fields, 0);
	if (status == -EAGAIN)
		return;
	if (status < 0) {
		uv_stop(poll->loop);
	} else {
		answer = json_loads(fields.text, JSON_ALLOW_NUL, NULL);
		deliver(answer);
	}
	message_free(&message);
}

int
supervisor_start(void (*on_answer)(json_t *answer))
{
	static uv_poll_t channel;
	int status = uv_poll_init(uv_default_loop(), &channel, PROXY_CHANNEL_FD);

	if (status < 0)
		return error_set(status, "the proxy has no channel to its supervisor: %m.");
	deliver = on_answer;
	return uv_poll_start(&channel, UV_READABLE, on_readable);
}

/*
 * Unlike channel_send(), this outwaits a supervisor that is stopped, so that no report is lost and
 * none piles up here. The system's proxy hangs up on one that stays so, which ends its loop.
 */
int
supervisor_send(enum proxy_report type, const char *text)
{
	AUTO_BUFFER struct buffer bytes = { .limit = 2 * PROXY_MESSAGE_MAX };

	TRY(channel_encode(&from_proxy, type, &(struct proxy_fields){ text, &server.plan },
			   &bytes));
	while (buffer_length(&bytes) > 0) {
		ssize_t sent = send(PROXY_CHANNEL_FD, buffer_bytes(&bytes), buffer_length(&bytes),
				    MSG_NOSIGNAL | MSG_DONTWAIT);

		if (sent >= 0)
			buffer_drop(&bytes, sent);
		else if (errno != EAGAIN)
			return -errno;
		else if (!fd_await(PROXY_CHANNEL_FD, POLLOUT,
				   server.system ? clock_deadline(PROXY_ANSWER_MS) : CLOCK_NEVER))
			shutdown(PROXY_CHANNEL_FD, SHUT_RDWR);
	}
	return 0;
}

int
supervisor_send_json(enum proxy_report type, const json_t *fields)
{
	AUTO_FREE char *text = must(json_dumps(fields, JSON_COMPACT));

	return supervisor_send(type, text);
}
