#include "run/registry.h"

#include <stdio.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/socket.h"

#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define ANSWER_BYTES_MAX (128 << 10)
#define ANSWER_TIMEOUT_MS 2000

/* So that a stream of callers cannot keep the supervisor from its watch. */
#define CALLERS_PER_STEP 16

struct registry {
	const struct job *job;
	const struct sandbox *sandbox;
	struct approvals *approvals;
	uint64_t began_at;
	int listener;
	json_t *published; /* or NULL */
};

static void
carry_text(struct wire *wire, void *text)
{
	wire_text(wire, text);
}

static const struct message_type answers[] = {
	[ANSWER_DIAG] = { NULL, 1 },
	[ANSWER_DESCRIPTION] = { carry_text, 0 },
	[ANSWER_WAITING] = { carry_text, 0 },
	[ANSWER_VERDICT] = { carry_text, 0 },
};
const struct protocol registry_answers = PROTOCOL(answers, ANSWER_BYTES_MAX);

/* An abstract name starts with a NUL, and ends where the address does. Returns that length. */
static socklen_t
make_address(const char *prefix, const char *id, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "%s%s", prefix, id);
}

static int
bind_to(int fd, const char *prefix, const char *id)
{
	struct sockaddr_un address;
	socklen_t length = make_address(prefix, id, &address);

	return bind(fd, (struct sockaddr *)&address, length) < 0 ? -errno : 0;
}

struct registry *
registry_open(const struct job *job, const struct sandbox *sandbox, struct approvals *approvals)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
	struct registry *registry;

	if (fd < 0 || bind_to(fd, REGISTRY_RUN, job->id) < 0 || listen(fd, SOMAXCONN) < 0)
		return NULL;
	registry = must(malloc(sizeof(*registry)));
	*registry =
		(struct registry){ job, sandbox, approvals, clock_now_ms(), fd_take(&fd), NULL };
	return registry;
}

void
registry_set_published(struct registry *registry, json_t *published)
{
	json_decref(registry ? registry->published : published);
	if (registry)
		registry->published = published;
}

int
registry_fd(const struct registry *registry)
{
	return registry ? registry->listener : -1;
}

/* channel_send() would wait for room. A new connection has room for a header, but maybe no more. */
static bool
send_text(int caller, enum registry_answer type, const char *text)
{
	AUTO_BUFFER struct buffer bytes = { .limit = ANSWER_BYTES_MAX };

	return channel_encode(&registry_answers, type, &text, &bytes) == 0 &&
	       send(caller, buffer_bytes(&bytes), buffer_length(&bytes), MSG_NOSIGNAL) ==
		       (ssize_t)buffer_length(&bytes);
}

static void
describe(const struct registry *registry, int caller)
{
	const struct sandbox_plan *plan = registry->job->plan;
	AUTO_JSON json_t *answer = audit_describe(plan, &registry->job->command);
	AUTO_FREE char *text = NULL;

	json_object_update_new(answer,
			       json_pack("{so sI si sb sb sO*}", "level",
					 json_from_text(plan->origin.level), "age_ms",
					 (json_int_t)(clock_now_ms() - registry->began_at), "init",
					 registry->sandbox->enforcement.init, "proxy", plan->listen,
					 "kept", plan->kept, "published", registry->published));
	text = must(json_dumps(answer, JSON_COMPACT));
	channel_send(caller, &registry_answers, ANSWER_DIAG, NULL,
		     &registry->sandbox->fds[SANDBOX_FD_DIAG]);
	send_text(caller, ANSWER_DESCRIPTION, text);
}

static void
list_waiting(const struct registry *registry, int caller)
{
	for (size_t i = 0; i < json_array_size(registry->approvals->waiting); i++) {
		AUTO_JSON json_t *waiting = approvals_describe(registry->approvals, i);
		AUTO_FREE char *text = must(json_dumps(waiting, JSON_COMPACT));

		if (!send_text(caller, ANSWER_WAITING, text))
			break;
	}
}

static void
take_ticket(const struct registry *registry, int caller, uid_t who, const char *ticket)
{
	int status = approvals_take_ticket(registry->approvals, ticket, who);

	send_text(caller, ANSWER_VERDICT, status < 0 ? error_text() : "");
}

bool
registry_step(struct registry *registry)
{
	bool kill = false;

	for (int served = 0; registry && served < CALLERS_PER_STEP; served++) {
		struct sockaddr_un from = { 0 };
		socklen_t length = sizeof(from) - 1; /* so that the name ends */
		const char *name = from.sun_path + 1;
		struct ucred peer;
		AUTO_CLOSE int caller = accept4(registry->listener, (struct sockaddr *)&from,
						&length, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (caller < 0)
			break;
		if (socket_peer(caller, &peer) < 0 || (peer.uid != 0 && peer.uid != geteuid()))
			continue;
		if (from.sun_path[0] != '\0')
			name = "";
		if (starts_with(name, REGISTRY_KILLER))
			kill = true;
		else if (starts_with(name, REGISTRY_LISTER))
			list_waiting(registry, caller);
		else if (starts_with(name, REGISTRY_JUDGE))
			take_ticket(registry, caller, peer.uid, name + strlen(REGISTRY_JUDGE));
		else
			describe(registry, caller);
	}
	return kill;
}

void
registry_close(struct registry *registry)
{
	registry_set_published(registry, NULL);
	if (registry)
		fd_close(&registry->listener);
	free(registry);
}

/* With a `prefix`, we call from that address, which ends in `suffix` or else in a random number. */
static int
call_from(const char *id, const char *prefix, const char *suffix)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
	struct sockaddr_un address;
	socklen_t length = make_address(REGISTRY_RUN, id, &address);
	char unique[17];

	if (fd < 0)
		return -errno;
	snprintf(unique, sizeof(unique), "%08x%08x", arc4random(), arc4random());
	if (prefix)
		TRY(bind_to(fd, prefix, suffix ? suffix : unique));
	return connect(fd, (struct sockaddr *)&address, length) < 0 ? -errno : fd_take(&fd);
}

int
registry_call(const char *id, enum registry_request request)
{
	return call_from(id, request == REGISTRY_KILL ? REGISTRY_KILLER : NULL, NULL);
}

/* The text of the next answer, if that comes in time, is of this type and is from `owner`. */
static const char *
hear(int fd, uid_t owner, enum registry_answer type, struct message *message, uint64_t deadline)
{
	const char *text = NULL;
	struct ucred peer;

	message_free(message);
	if (fd < 0 || socket_peer(fd, &peer) < 0 || peer.uid != owner ||
	    channel_receive(fd, &registry_answers, message, &text, deadline) < 0)
		return NULL;
	return message->type == type ? text : NULL;
}

void
registry_list_waiting(const char *id, uid_t owner, json_t *list)
{
	AUTO_CLOSE int fd = call_from(id, REGISTRY_LISTER, NULL);
	AUTO_MESSAGE struct message message = { 0 };
	uint64_t deadline = clock_deadline(ANSWER_TIMEOUT_MS);

	for (int count = 0; count < APPROVALS_MAX; count++) {
		const char *text = hear(fd, owner, ANSWER_WAITING, &message, deadline);
		AUTO_JSON json_t *waiting = text ? json_loads(text, 0, NULL) : NULL;

		if (!json_is_object(waiting))
			break;
		json_object_set_new(waiting, "run", json_string(id));
		json_object_set_new(waiting, "uid", json_integer(owner));
		json_array_append(list, waiting);
	}
}

int
registry_judge(const char *id, uid_t owner, const char *approval, enum verdict verdict)
{
	AUTO_MESSAGE struct message message = { 0 };
	AUTO_CLOSE int fd = -1;
	struct ticket ticket;
	const char *refusal;

	TRY(ticket_make(approval, verdict, &ticket));
	fd = call_from(id, REGISTRY_JUDGE, ticket.name);
	refusal = hear(fd, owner, ANSWER_VERDICT, &message, clock_deadline(ANSWER_TIMEOUT_MS));
	ticket_remove(&ticket);
	if (!refusal)
		return error_set(-ETIMEDOUT,
				 "run %s did not take the answer. If it is suspended, "
				 "resume it, and answer again.",
				 id);
	return *refusal ? error_set(-EPERM, "%s", refusal) : 0;
}
