#include "netproxy/door/door.h"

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
#include "netproxy/door/process.h"
#include "netproxy/door/protocol.h"
#include "netproxy/door/roots.h"
#include "netproxy/door/system.h"

#define PATIENCE_MS 10000 /* for the proxy to get ready, and to end */
#define EVENTS_A_STEP 16  /* so that a flood of them does not keep the supervisor from its watch */

#define ANSWERS_MAX (32 << 20) /* a whole packet for each connection that the proxy admits */

struct door {
	struct arena arena;
	const struct plan *plan;
	struct door_owner owner;
	int poller, channel, listeners[DOOR_LISTENERS];
	pid_t proxy;
	bool system; /* the proxy is the system's, and no child of ours */
	bool ready;
	const char *failure; /* or NULL */
	const char *spent;   /* the message of the first budget that ran out, or NULL */
	const char *advice;  /* about the first placeholder that was left as it was, or NULL */
	struct result_egress count;
	struct buffer answers; /* that the channel had no room for, each with its NUL */
};

static const char *
text_of(json_t *event, const char *name)
{
	return json_string_value(json_object_get(event, name)) ?: "";
}

/* Returns whether it is new. */
static bool
note_denial(struct door *door, json_t *event)
{
	const char *host = text_of(event, "host"), *kind = text_of(event, "reason");
	struct result_egress *count = &door->count;

	count->out_of_requests |= same(kind, "requests");
	count->out_of_bytes |= same(kind, "bytes");
	if (!door->spent && (count->out_of_requests || count->out_of_bytes))
		door->spent = arena_copy(&door->arena, text_of(event, "message"));
	FOR_EACH_IN(denial, count->denied)
		if (same(denial->host, host) && same(denial->kind, kind))
			return false;
	if (count->denied.count == RESULT_DENIALS_MAX)
		return false;
	*ARENA_APPEND(&door->arena, count->denied) = (struct result_denial){
		.host = arena_printf(&door->arena, "%.255s", host),
		.kind = arena_printf(&door->arena, "%.63s", kind),
		.reason = arena_printf(&door->arena, "%.*s", ERROR_TEXT_MAX,
				       text_of(event, "message")),
	};
	return true;
}

static void
hear_request(struct door *door, json_t *event)
{
	bool denied = same(text_of(event, "verdict"), "denied");
	bool news = denied && note_denial(door, event);
	json_int_t bytes = json_integer_value(json_object_get(event, "bytes"));

	/* A transfer that was cut is denied, and yet was a request that went out. */
	door->count.requests += !denied || bytes > 0;
	door->count.bytes += MAX(bytes, 0);
	if (!door->advice && *text_of(event, "advice"))
		door->advice = arena_copy(&door->arena, text_of(event, "advice"));
	if (door->owner.request)
		door->owner.request(door->owner.context, event, news);
}

static void
hear_question(struct door *door, json_t *event)
{
	AUTO_JSON json_t *no = NULL;

	if (door->owner.question) {
		door->owner.question(door->owner.context, event);
		return;
	}
	no = json_pack("{sO sb ss}", "id", json_object_get(event, "id"), "allow", false, "reason",
		       "no gateway is there to ask");
	door_answer(door, no);
}

static void
close_listeners(struct door *door)
{
	FOR_EACH(listener, door->listeners) {
		epoll_ctl(door->poller, EPOLL_CTL_DEL, *listener, NULL);
		fd_close(listener);
	}
}

/* Hears one event. Returns false if there is none for now, or ever. */
static bool
hear(struct door *door)
{
	static char packet[DOOR_PACKET_MAX];
	ssize_t length = recv(door->channel, packet, sizeof(packet), MSG_DONTWAIT);
	AUTO_JSON json_t *event = length > 0 ? json_loadb(packet, length, 0, NULL) : NULL;
	const char *kind = text_of(event, "event");

	if (length == 0 || (length < 0 && errno != EAGAIN && errno != ECONNRESET)) {
		epoll_ctl(door->poller, EPOLL_CTL_DEL, door->channel, NULL);
		fd_close(&door->channel);
	}
	if (same(kind, "ready"))
		door->ready = true;
	else if (same(kind, "failed"))
		door->failure = arena_copy(&door->arena, text_of(event, "message"));
	else if (same(kind, "request"))
		hear_request(door, event);
	else if (json_object_get(event, "id"))
		hear_question(door, event);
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
end_proxy(struct door *door)
{
	uint64_t deadline = clock_now_ms() + PATIENCE_MS;
	int status = 0;

	shutdown(door->channel, SHUT_WR);
	while (door->channel >= 0 && clock_now_ms() < deadline) {
		poll(&(struct pollfd){ .fd = door->channel, .events = POLLIN }, 1,
		     clock_timeout(deadline));
		hear(door);
	}
	if (door->proxy > 0 && door->channel >= 0)
		kill(door->proxy, SIGKILL);
	if (door->proxy > 0 && waitpid(door->proxy, &status, 0) > 0 && status != 0 &&
	    !door->failure)
		door->failure = describe_end(&door->arena, status);
	fd_close(&door->channel);
	door->proxy = 0;
}

/* A missing key should refuse the run. So a proxy is started with sockets that lead nowhere. */
static int
rehearse(struct door *door)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(-errno, "cannot make a socket: %m.");
	door->channel =
		process_start_proxy(door->plan, (int[]){ ends[0], ends[0], ends[0] }, &door->proxy);
	close(ends[0]);
	if (door->channel < 0)
		door->failure = arena_copy(&door->arena, error_text());
	end_proxy(door);
	close(ends[1]);
	if (door->failure || !door->ready)
		return error_set(-EPERM, "%s", door->failure ?: "the proxy did not get ready.");
	return 0;
}

static int
prepare(struct door *door, struct plan *plan)
{
	const char *authority = NULL;
	int system = system_is_needed(plan);

	TRY(system);
	door->system = system;
	if (system)
		TRY(door->channel = system_connect(plan, &door->arena, &authority));
	TRY(roots_add(plan, authority));
	return !system && plan->secrets.count > 0 ? rehearse(door) : 0;
}

int
door_create(struct plan *plan, const struct door_owner *owner, struct door **door)
{
	struct door *made = must(malloc(sizeof(*made)));
	int status;

	*made = (struct door){ .plan = plan,
			       .answers.limit = ANSWERS_MAX,
			       .owner = *owner,
			       .channel = -1,
			       .listeners = { -1, -1, -1 } };
	made->poller = epoll_create1(EPOLL_CLOEXEC);
	status = made->poller < 0 ? error_set(-errno, "cannot wait for the proxy: %m.")
				  : prepare(made, plan);
	if (status < 0)
		door_free(made);
	else
		*door = made;
	return status;
}

static void
wake_on(struct door *door, int fd)
{
	epoll_ctl(door->poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

/* If this fails the proxy has gone, or soon gives up, and the channel's end tells of that. */
static void
hand_to_system(struct door *door)
{
	struct message_fds fds = { 0 };

	message_fds_pack(&fds, door->listeners, DOOR_LISTENERS);
	(void)message_send(door->channel, "", 1, &fds);
	wake_on(door, door->channel);
	close_listeners(door);
}

int
door_begin(struct door *door, int listeners[DOOR_LISTENERS])
{
	for (int i = 0; i < DOOR_LISTENERS; i++) {
		door->listeners[i] = fd_take(&listeners[i]);
		wake_on(door, door->listeners[i]);
	}
	if (door->system)
		hand_to_system(door);
	return door->poller;
}

/* Waiting for room could deadlock: the proxy may be waiting for us to take an event. */
static void
send_answers(struct door *door)
{
	struct epoll_event wanted = { .events = EPOLLIN };

	while (buffer_length(&door->answers) > 0) {
		const char *text = buffer_bytes(&door->answers);

		if (send(door->channel, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT) < 0 &&
		    errno == EAGAIN) {
			wanted.events |= EPOLLOUT;
			break;
		}
		buffer_drop(&door->answers, strlen(text) + 1);
	}
	epoll_ctl(door->poller, EPOLL_CTL_MOD, door->channel, &wanted);
}

/* The proxy alone holds the listeners from then on: if it ends, connections fail at once. */
void
door_step(struct door *door)
{
	if (door->listeners[0] >= 0) {
		door->channel = process_start_proxy(door->plan, door->listeners, &door->proxy);
		if (door->channel < 0)
			door->failure = arena_copy(&door->arena, error_text());
		wake_on(door, door->channel);
		close_listeners(door);
	}
	send_answers(door);
	for (int i = 0; i < EVENTS_A_STEP && door->channel >= 0 && hear(door); i++)
		;
}

void
door_answer(struct door *door, json_t *answer)
{
	AUTO_FREE char *text = json_dumps(answer, JSON_COMPACT);

	if (text)
		buffer_add(&door->answers, text, strlen(text) + 1);
	send_answers(door);
}

void
door_finish(struct door *door, struct result *result)
{
	if (door->system && door->channel < 0 && !door->failure)
		door->failure = "it ended before the run. Ask an admin to read its journal.";
	close_listeners(door);
	end_proxy(door);
	if (door->failure)
		result_say(result, "the proxy failed: %s", door->failure);
	if (door->advice)
		result_say(result, "%s", door->advice);
	/* Clients such as npm retry a 429 for longer than most runs may take. */
	if (door->spent && result->outcome == OUTCOME_TIMEOUT)
		result_say(result, "More time may not help: %s", door->spent);
	result->egress = &door->count;
}

void
door_free(struct door *door)
{
	if (!door)
		return;
	close_listeners(door);
	fd_close(&door->channel);
	fd_close(&door->poller);
	buffer_free(&door->answers);
	arena_free(&door->arena);
	free(door);
}
