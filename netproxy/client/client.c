#include "netproxy/client/client.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"
#include "netproxy/client/protocol.h"
#include "netproxy/client/roots.h"
#include "netproxy/client/system.h"

#define TIMEOUT_MS 10000 /* for the proxy to get ready, and to end */
#define EVENTS_A_STEP 16 /* so that a flood of them does not keep the supervisor from its watch */

#define ANSWERS_MAX (32 << 20) /* the longest answer for each connection that the proxy admits */

struct proxy_client {
	struct arena arena;
	const struct sandbox_plan *plan;
	struct event_listener listener;
	int poller, channel, listeners[PROXY_SOCKET_COUNT], marks;
	pid_t proxy;
	bool system; /* the proxy is the system's, and no child of ours */
	bool ready, begun;
	const char *failure;   /* or NULL */
	struct buffer answers; /* that the channel had no room for */
	struct message report; /* as much of the next as has come */
};

static void
pass_on(struct proxy_client *client, enum event_kind kind, const char *name, const char *text)
{
	AUTO_JSON json_t *details = json_loads(text, 0, NULL);
	struct event event = { kind, .details = details };
	json_int_t bytes = json_integer_value(json_object_get(details, "bytes"));

	if (json_object_set_new(details, "event", json_string(name)) < 0 ||
	    (kind != EVENT_REQUEST && !json_object_get(details, "id")))
		return;
	event.request.bytes = MAX(bytes, 0);
	event.request.denied = same(json_get_text(details, "verdict") ?: "", "denied");
	event.request.denial = (struct result_denial){ json_get_text(details, "host") ?: "",
						       json_get_text(details, "reason") ?: "",
						       json_get_text(details, "message") ?: "" };
	event.request.advice = json_get_text(details, "advice") ?: "";
	client->listener.hear(client->listener.context, &event);
}

static void
close_listeners(struct proxy_client *client)
{
	FOR_EACH(listener, client->listeners) {
		epoll_ctl(client->poller, EPOLL_CTL_DEL, *listener, NULL);
		fd_close(listener);
	}
}

/* A proxy that breaks the protocol, or is too slow to end, is not waited for. */
static void
hang_up(struct proxy_client *client, int status)
{
	bool orderly = status == -EPIPE && buffer_length(&client->report.bytes) == 0;

	if (!orderly && client->proxy > 0)
		kill(client->proxy, SIGKILL);
	if (status != -EPIPE && status != -EAGAIN && !client->failure)
		client->failure = "it sent a message that cannot be read.";
	epoll_ctl(client->poller, EPOLL_CTL_DEL, client->channel, NULL);
	fd_close(&client->channel);
}

/* Handles one report. Returns false if none was whole by `deadline`, or the channel has ended. */
static bool
hear(struct proxy_client *client, uint64_t deadline)
{
	struct proxy_fields fields = { 0 };
	int status =
		channel_receive(client->channel, &from_proxy, &client->report, &fields, deadline);
	unsigned type = client->report.type;

	if (status == -EAGAIN)
		return false;
	if (status < 0)
		hang_up(client, status);
	else if (type == PROXY_READY)
		client->ready = true;
	else if (type == PROXY_FAILED)
		client->failure = arena_copy(&client->arena, fields.text);
	else if (type == PROXY_REQUEST)
		pass_on(client, EVENT_REQUEST, "request", fields.text);
	else if (type == PROXY_APPROVAL)
		pass_on(client, EVENT_APPROVAL, "approve", fields.text);
	else if (type == PROXY_CALL)
		pass_on(client, EVENT_CALL, "call", fields.text);
	message_free(&client->report);
	return status == 0;
}

static const char *
describe_end(struct arena *arena, int status)
{
	if (WIFEXITED(status))
		return arena_printf(arena, "it exited with status %d.", WEXITSTATUS(status));
	return arena_printf(arena, "it was killed by signal %d (%s).", WTERMSIG(status),
			    strsignal(WTERMSIG(status)));
}

/* The proxy takes the end of the channel as its cue to log what is open, and to exit. */
static void
end_proxy(struct proxy_client *client)
{
	uint64_t deadline = clock_deadline(TIMEOUT_MS);
	int status;

	shutdown(client->channel, SHUT_WR);
	while (client->channel >= 0 && clock_now_ms() < deadline)
		hear(client, deadline);
	if (client->channel >= 0)
		hang_up(client, -EAGAIN);
	status = program_wait(client->proxy);
	if (status > 0 && !client->failure)
		client->failure = describe_end(&client->arena, status);
	client->proxy = 0;
}

/* If the plan cannot be sent the proxy has gone, and the channel's end tells of that. */
static int
start_user_proxy(struct proxy_client *client)
{
	struct proxy_fields fields = { .plan = (struct sandbox_plan *)client->plan };
	int theirs, status = channel_pair(&client->channel, &theirs);

	if (status < 0)
		return error_set(status, "cannot make a channel to the proxy: %m.");
	client->proxy = proxy_spawn(NULL, theirs);
	close(theirs);
	TRY(client->proxy);
	if (channel_send(client->channel, &to_user_proxy, PROXY_PLAN, &fields, NULL) != -EMSGSIZE)
		return 0;
	hang_up(client, -EAGAIN);
	return error_set(-EMSGSIZE, "the grants are too long for the proxy. Shorten their lists.");
}

/* A missing key should refuse the run, so a proxy is started and ended before there is a sandbox.
 */
static int
rehearse(struct proxy_client *client)
{
	if (start_user_proxy(client) < 0)
		client->failure = arena_copy(&client->arena, error_text());
	end_proxy(client);
	if (client->failure || !client->ready)
		return error_set(-EPERM, "%s", client->failure ?: "the proxy did not get ready.");
	return 0;
}

static int
prepare(struct proxy_client *client, const struct sandbox_plan *plan, const char **roots)
{
	const char *authority = NULL;
	int system = system_is_needed(plan);

	TRY(system);
	client->system = system;
	if (system)
		TRY(client->channel = system_connect(plan, &client->arena, &authority));
	TRY(roots_gather(plan, authority, &client->arena, roots));
	return !system && plan->secrets.count > 0 ? rehearse(client) : 0;
}

int
proxy_client_create(const struct sandbox_plan *plan, struct event_listener listener,
		    struct proxy_client **client, const char **roots)
{
	struct proxy_client *made = must(malloc(sizeof(*made)));
	int status;

	*made = (struct proxy_client){ .plan = plan,
				       .answers.limit = ANSWERS_MAX,
				       .listener = listener,
				       .channel = -1,
				       .listeners = { -1, -1, -1, -1, -1 } };
	made->poller = epoll_create1(EPOLL_CLOEXEC);
	status = made->poller < 0 ? error_set(-errno, "cannot wait for the proxy: %m.")
				  : prepare(made, plan, roots);
	if (status < 0)
		proxy_client_free(made);
	else
		*client = made;
	return status;
}

static void
wake_on(struct proxy_client *client, int fd)
{
	epoll_ctl(client->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

/* The proxy alone holds them from then on: if it ends, connections fail at once. */
static void
hand_over_listeners(struct proxy_client *client)
{
	struct proxy_fields fields = { .plan = (struct sandbox_plan *)client->plan };
	int fds[] = { [PROXY_MARKS_SLOT] = client->marks };

	memcpy(fds, client->listeners, sizeof(client->listeners));
	(void)channel_send(client->channel, &to_user_proxy, PROXY_SOCKETS, &fields, fds);
	wake_on(client, client->channel);
	close_listeners(client);
}

void
proxy_client_begin(struct proxy_client *client, int listeners[PROXY_SOCKET_COUNT], int marks)
{
	client->marks = marks;
	for (int i = 0; i < PROXY_SOCKET_COUNT; i++) {
		client->listeners[i] = fd_take(&listeners[i]);
		wake_on(client, client->listeners[i]);
	}
	client->begun = true;
	if (client->system)
		hand_over_listeners(client);
}

int
proxy_client_fd(const struct proxy_client *client)
{
	return client ? client->poller : -1;
}

/* Waiting for room could deadlock: the proxy may be waiting for us to take an event. */
static void
send_answers(struct proxy_client *client)
{
	struct buffer *answers = &client->answers;
	struct epoll_event wanted = { .events = EPOLLIN };

	if (buffer_length(answers) > 0) {
		ssize_t sent = send(client->channel, buffer_bytes(answers), buffer_length(answers),
				    MSG_NOSIGNAL | MSG_DONTWAIT);

		if (sent >= 0 || errno != EAGAIN)
			buffer_drop(answers, sent < 0 ? buffer_length(answers) : (size_t)sent);
	}
	if (buffer_length(answers) > 0)
		wanted.events |= EPOLLOUT;
	epoll_ctl(client->poller, EPOLL_CTL_MOD, client->channel, &wanted);
}

void
proxy_client_step(struct proxy_client *client)
{
	if (client->listeners[0] >= 0) {
		if (start_user_proxy(client) < 0)
			client->failure = arena_copy(&client->arena, error_text());
		hand_over_listeners(client);
	}
	send_answers(client);
	for (int i = 0; i < EVENTS_A_STEP && client->channel >= 0 && hear(client, 0); i++)
		;
}

void
proxy_client_answer(struct proxy_client *client, json_t *answer)
{
	AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);

	/* One that is too long for the system's proxy is dropped for either kind. */
	if (text)
		channel_encode(&to_system_proxy, PROXY_ANSWER,
			       &(struct proxy_fields){ .text = text }, &client->answers);
	send_answers(client);
}

bool
proxy_client_has_failed(const struct proxy_client *client)
{
	return client && (client->failure || (client->listeners[0] < 0 && client->channel < 0));
}

int
proxy_client_finish(struct proxy_client *client)
{
	if (!client->begun)
		return 0;
	if (client->system && client->channel < 0 && !client->failure)
		client->failure = "it ended before the run. Ask an admin to read its journal.";
	close_listeners(client);
	end_proxy(client);
	return client->failure ? error_set(-EIO, "%s", client->failure) : 0;
}

void
proxy_client_free(struct proxy_client *client)
{
	if (!client)
		return;
	close_listeners(client);
	fd_close(&client->channel);
	fd_close(&client->poller);
	buffer_free(&client->answers);
	message_free(&client->report);
	arena_free(&client->arena);
	free(client);
}
