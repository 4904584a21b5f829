#include "run/registry.h"

#include <stdio.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/socket.h"

#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)
#define ANSWER_BYTES_MAX (128 << 10)

/* So that a stream of callers cannot keep the supervisor from its watch. */
#define CALLERS_PER_STEP 16

struct registry {
	const struct job *job;
	const struct sandbox *sandbox;
	uint64_t began_at;
	int listener;
	json_t *published; /* or NULL */
};

static void
carry_description(struct wire *wire, void *text)
{
	wire_text(wire, text);
}

static const struct message_type answers[] = {
	[ANSWER_DIAG] = { NULL, 1 },
	[ANSWER_DESCRIPTION] = { carry_description, 0 },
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
registry_open(const struct job *job, const struct sandbox *sandbox)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
	struct registry *registry;

	if (fd < 0 || bind_to(fd, REGISTRY_RUN, job->id) < 0 || listen(fd, SOMAXCONN) < 0)
		return NULL;
	registry = must(malloc(sizeof(*registry)));
	*registry = (struct registry){ job, sandbox, clock_now_ms(), fd_take(&fd), NULL };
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
static void
describe(const struct registry *registry, int caller)
{
	const struct sandbox_plan *plan = registry->job->plan;
	AUTO_JSON json_t *answer = audit_describe(plan, &registry->job->command);
	AUTO_BUFFER struct buffer bytes = { .limit = ANSWER_BYTES_MAX };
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
	if (channel_encode(&registry_answers, ANSWER_DESCRIPTION, &text, &bytes) == 0)
		send(caller, buffer_bytes(&bytes), buffer_length(&bytes), MSG_NOSIGNAL);
}

static bool
is_entitled(int caller)
{
	struct ucred peer;

	return socket_peer(caller, &peer) == 0 && (peer.uid == 0 || peer.uid == geteuid());
}

bool
registry_step(struct registry *registry)
{
	bool kill = false;

	for (int served = 0; registry && served < CALLERS_PER_STEP; served++) {
		struct sockaddr_un from = { 0 };
		socklen_t length = sizeof(from);
		AUTO_CLOSE int caller = accept4(registry->listener, (struct sockaddr *)&from,
						&length, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (caller < 0)
			break;
		if (!is_entitled(caller))
			continue;
		if (from.sun_path[0] == '\0' && starts_with(from.sun_path + 1, REGISTRY_KILLER))
			kill = true;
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

int
registry_call(const char *id, enum registry_request request)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
	struct sockaddr_un address;
	socklen_t length = make_address(REGISTRY_RUN, id, &address);
	char unique[17];

	if (fd < 0)
		return -errno;
	snprintf(unique, sizeof(unique), "%08x%08x", arc4random(), arc4random());
	if (request == REGISTRY_KILL)
		TRY(bind_to(fd, REGISTRY_KILLER, unique));
	return connect(fd, (struct sockaddr *)&address, length) < 0 ? -errno : fd_take(&fd);
}
