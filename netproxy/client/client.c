#include "netproxy/client/client.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "netproxy/client/process.h"
#include "netproxy/client/protocol.h"
#include "netproxy/client/roots.h"
#include "netproxy/client/system.h"

#define PATIENCE_MS 10000 /* for the proxy to get ready, and to end */
#define EVENTS_A_STEP 16  /* so that a flood of them does not keep the supervisor from its watch */

#define ANSWERS_MAX (32 << 20) /* a whole packet for each connection that the proxy admits */

struct proxy_client {
	struct arena arena;
	const struct sandbox_plan *plan;
	struct event_listener listener;
	int poller, channel, listeners[PROXY_LISTENERS];
	pid_t proxy;
	bool system; /* the proxy is the system's, and no child of ours */
	bool ready, begun;
	const char *failure;   /* or NULL */
	struct buffer answers; /* that the channel had no room for, each with its NUL */
};

static const char *
text_of(json_t *event, const char *name)
{
	return json_string_value(json_object_get(event, name)) ?: "";
}

static void
pass_on(struct proxy_client *client, enum event_kind kind, json_t *details)
{
	struct event event = { kind, .details = details };
	json_int_t bytes = json_integer_value(json_object_get(details, "bytes"));

	event.request.bytes = MAX(bytes, 0);
	event.request.denied = same(text_of(details, "verdict"), "denied");
	event.request.denial =
		(struct result_denial){ text_of(details, "host"), text_of(details, "reason"),
					text_of(details, "message") };
	event.request.advice = text_of(details, "advice");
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

/* Hears one event. Returns false if there is none for now, or ever. */
static bool
hear(struct proxy_client *client)
{
	static char packet[DOOR_PACKET_MAX];
	ssize_t length = recv(client->channel, packet, sizeof(packet), MSG_DONTWAIT);
	AUTO_JSON json_t *event = length > 0 ? json_loadb(packet, length, 0, NULL) : NULL;
	const char *kind = text_of(event, "event");

	if (length == 0 || (length < 0 && errno != EAGAIN && errno != ECONNRESET)) {
		epoll_ctl(client->poller, EPOLL_CTL_DEL, client->channel, NULL);
		fd_close(&client->channel);
	}
	if (same(kind, "ready"))
		client->ready = true;
	else if (same(kind, "failed"))
		client->failure = arena_copy(&client->arena, text_of(event, "message"));
	else if (same(kind, "request"))
		pass_on(client, EVENT_REQUEST, event);
	else if (json_object_get(event, "id"))
		pass_on(client, same(kind, "call") ? EVENT_CALL : EVENT_APPROVAL, event);
	return length > 0;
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
	uint64_t deadline = clock_now_ms() + PATIENCE_MS;
	int status = 0;

	shutdown(client->channel, SHUT_WR);
	while (client->channel >= 0 && clock_now_ms() < deadline) {
		poll(&(struct pollfd){ .fd = client->channel, .events = POLLIN }, 1,
		     clock_timeout(deadline));
		hear(client);
	}
	if (client->proxy > 0 && client->channel >= 0)
		kill(client->proxy, SIGKILL);
	if (client->proxy > 0 && waitpid(client->proxy, &status, 0) > 0 && status != 0 &&
	    !client->failure)
		client->failure = describe_end(&client->arena, status);
	fd_close(&client->channel);
	client->proxy = 0;
}

/* A missing key should refuse the run. So a proxy is started with sockets that lead nowhere. */
static int
rehearse(struct proxy_client *client)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno, "cannot make a socket: %m.");
	client->channel = process_start_proxy(client->plan, (int[]){ ends[0], ends[0], ends[0] },
					      &client->proxy);
	close(ends[0]);
	if (client->channel < 0)
		client->failure = arena_copy(&client->arena, error_text());
	end_proxy(client);
	close(ends[1]);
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
				       .listeners = { -1, -1, -1 } };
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

/* If this fails the proxy has gone, or soon gives up, and the channel's end tells of that. */
static void
hand_to_system(struct proxy_client *client)
{
	struct message_fds fds = { 0 };

	message_fds_pack(&fds, client->listeners, PROXY_LISTENERS);
	(void)message_send(client->channel, "", 1, &fds);
	wake_on(client, client->channel);
	close_listeners(client);
}

void
proxy_client_begin(struct proxy_client *client, int listeners[PROXY_LISTENERS])
{
	for (int i = 0; i < PROXY_LISTENERS; i++) {
		client->listeners[i] = fd_take(&listeners[i]);
		wake_on(client, client->listeners[i]);
	}
	client->begun = true;
	if (client->system)
		hand_to_system(client);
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
	struct epoll_event wanted = { .events = EPOLLIN };

	while (buffer_length(&client->answers) > 0) {
		const char *text = buffer_bytes(&client->answers);

		if (send(client->channel, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT) < 0 &&
		    errno == EAGAIN) {
			wanted.events |= EPOLLOUT;
			break;
		}
		buffer_drop(&client->answers, strlen(text) + 1);
	}
	epoll_ctl(client->poller, EPOLL_CTL_MOD, client->channel, &wanted);
}

/* The proxy alone holds the listeners from then on: if it ends, connections fail at once. */
void
proxy_client_step(struct proxy_client *client)
{
	if (client->listeners[0] >= 0) {
		client->channel =
			process_start_proxy(client->plan, client->listeners, &client->proxy);
		if (client->channel < 0)
			client->failure = arena_copy(&client->arena, error_text());
		wake_on(client, client->channel);
		close_listeners(client);
	}
	send_answers(client);
	for (int i = 0; i < EVENTS_A_STEP && client->channel >= 0 && hear(client); i++)
		;
}

void
proxy_client_answer(struct proxy_client *client, json_t *answer)
{
	AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);

	if (text)
		buffer_add(&client->answers, text, strlen(text) + 1);
	send_answers(client);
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
	arena_free(&client->arena);
	free(client);
}
