#include "launcher/builder/serve.h"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "launcher/supervisor/supervisor.h"

#define FIRST_REQUEST_TIMEOUT_MS 10000

#define NOT_KEPT "a session cannot be a spare, nor have another engine."

struct builder {
	int connection;
	struct sandbox *sandbox;
	struct request_fields created, completed; /* their plans outlive the sandbox */
};

/* Only the peer's own id is mapped, and root's is the one that is not mapped to itself. */
static int
find_host_uid(uid_t *uid)
{
	char map[128], *next = map;
	ssize_t length = fd_read_file(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
	unsigned long inside, outside;

	if (length < 0)
		return error_set((int)length, "cannot read the builder's uid_map: %m.");
	inside = strtoul(next, &next, 10);
	outside = strtoul(next, &next, 10);
	if (inside != geteuid() || strtoul(next, &next, 10) != 1)
		return error_set(-EPERM, "the builder is not in a namespace of osaboxd's making.");
	*uid = outside;
	return 0;
}

static int
explain_failure(int status)
{
	if (status == -EAGAIN)
		return error_set(status, "a message did not arrive whole in %d s.",
				 FIRST_REQUEST_TIMEOUT_MS / 1000);
	if (status == -EPIPE)
		return error_set(status, "the connection ended before a whole message came.");
	if (status == -EPROTO)
		return error_set(status, "the client and the helper are not of the same version. "
					 "Install both from one release.");
	if (status == -EMSGSIZE)
		return error_set(status, "a message may have %d bytes at most.",
				 LAUNCHER_BYTES_MAX);
	return error_set(-EBADMSG, "the plan is malformed.");
}

/* A request can wait in the socket for longer than its client waits for the answer. */
static int
await_request(const struct builder *builder, enum request_type type, struct message *message,
	      struct request_fields *fields)
{
	uint64_t deadline =
		builder->sandbox ? CLOCK_NEVER : clock_deadline(FIRST_REQUEST_TIMEOUT_MS);
	int status =
		channel_receive(builder->connection, &launcher_requests, message, fields, deadline);

	if (status < 0 || message->type != type)
		return explain_failure(status);
	if (fd_await(builder->connection, POLLRDHUP, 0))
		return error_set(-EPIPE, "the client has given up on this plan.");
	return 0;
}

/* Refuses a plan that would leave the command the builder's capabilities. */
static int
builder_check_plan(const struct sandbox_plan *plan)
{
	if (plan->engine != PLAN_ENGINE_NATIVE || plan->rung < 1 || plan->rung > 2)
		return error_set(-EPERM,
				 "the helper builds only native sandboxes, of rung 1 or 2.");
	if (plan->uid != geteuid() || plan->gid != getegid())
		return error_set(-EPERM, "through the helper, a command has its caller's ids and "
					 "no others.");
	return 0;
}

static int
await_plan(const struct builder *builder, enum request_type type, struct request_fields *fields)
{
	AUTO_MESSAGE struct message message = { 0 };

	TRY(await_request(builder, type, &message, fields));
	arena_adopt(&fields->plan.arena, &message.arena);
	return 0;
}

static int
create(struct builder *builder, const struct engine *other)
{
	struct request_fields *fields = &builder->created;
	struct sandbox_options options = SANDBOX_DEFAULTS;
	uid_t host_uid = 0;
	int status;

	TRY(find_host_uid(&host_uid));
	TRY(await_plan(builder, REQUEST_CREATE, fields));
	if (fields->plan.kept && (fields->spare || fields->has_engine_data))
		return error_set(-EPERM, NOT_KEPT);
	options.roots = fields->roots;
	options.spare = fields->spare;
	if (fields->has_engine_data) {
		options.engine = other;
		TRY(other->receive(builder->connection, &fields->plan, &options.engine_data));
	}
	TRY(builder_check_plan(&fields->plan));
	status = supervisor_create_within(&fields->plan, &options, host_uid, &builder->sandbox);
	if (options.engine)
		other->release(options.engine_data);
	return status;
}

static int
complete(struct builder *builder)
{
	struct request_fields *fields = &builder->completed;

	channel_send(builder->connection, &launcher_reports, REPORT_WAITING, NULL, NULL);
	TRY(await_plan(builder, REQUEST_LATE_MOUNTS, fields));
	if (fields->plan.kept)
		return error_set(-EPERM, NOT_KEPT);
	return builder->sandbox->methods->complete(builder->sandbox, &fields->plan, fields->roots);
}

/* The watch's descriptors stay here. */
static void
report_ready(const struct builder *builder)
{
	struct sandbox *sandbox = builder->sandbox;
	int fds[SANDBOX_FD_COUNT];

	for (int slot = 0; slot < SANDBOX_FD_COUNT; slot++)
		fds[slot] = slot < SANDBOX_FD_PROC ? fd_take(&sandbox->fds[slot]) : -1;
	channel_send(builder->connection, &launcher_reports, REPORT_READY,
		     &(struct report_fields){ .enforcement = sandbox->enforcement }, fds);
	FOR_EACH(fd, fds)
		fd_close(fd);
}

static int
exec(const struct builder *builder)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct sandbox *sandbox = builder->sandbox;
	struct request_fields fields = { 0 };

	report_ready(builder);
	TRY(await_request(builder, REQUEST_EXEC, &message, &fields));
	memcpy(fields.inherited.streams, message.fds, sizeof(fields.inherited.streams));
	TRY(sandbox->methods->exec(sandbox, &fields.command, &fields.inherited));
	channel_send(builder->connection, &launcher_reports, REPORT_STARTED, NULL,
		     &sandbox->terminal);
	fd_close(&sandbox->terminal);
	return 0;
}

/* Returns false if the client has gone, or makes no sense. */
static bool
pass_control(const struct builder *builder, struct message *message)
{
	struct request_fields fields = { 0 };
	int status = channel_receive(builder->connection, &launcher_requests, message, &fields, 0);
	bool sound = status == 0 && message->type >= REQUEST_SIGNAL;

	if (status == -EAGAIN)
		return true;
	if (status == 0 && message->type == REQUEST_REACHED) {
		struct report_fields report = {
			.ending.reached = builder->sandbox->methods->take_reached(builder->sandbox)
		};

		message_free(message);
		if (channel_send(builder->connection, &launcher_reports, REPORT_REACHED, &report,
				 NULL) == 0)
			return true;
		sound = false;
	}
	builder->sandbox->methods->control(builder->sandbox, sound ? message->type : REQUEST_CANCEL,
					   fields.value);
	message_free(message);
	return sound;
}

static void
relay(const struct builder *builder)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct sandbox *sandbox = builder->sandbox;
	struct pollfd waits[] = {
		{ .fd = sandbox->fd, .events = POLLIN },
		{ .fd = builder->connection, .events = POLLIN },
	};

	for (enum sandbox_state state;
	     (state = sandbox->methods->step(sandbox)) != SANDBOX_ENDED;) {
		/* A client that is not reading must not hold the watch up. */
		if (state == SANDBOX_STOPPED && fd_await(builder->connection, POLLOUT, 0))
			channel_send(builder->connection, &launcher_reports, REPORT_STOPPED, NULL,
				     NULL);
		poll(waits, COUNT_OF(waits), clock_timeout(sandbox->wake_at));
		if (waits[1].revents && !pass_control(builder, &message))
			waits[1].fd = -1;
	}
	report_ending(builder->connection, &sandbox->ending);
}

static int
serve(struct builder *builder, const struct engine *other)
{
	TRY(create(builder, other));
	if (builder->created.spare)
		TRY(complete(builder));
	TRY(exec(builder));
	relay(builder);
	return 0;
}

int
builder_serve(int connection, const struct engine *other)
{
	struct builder builder = { .connection = connection };
	int status;

	prctl(PR_SET_DUMPABLE, 0);
	status = serve(&builder, other);
	if (status < 0)
		report_refusal(connection, status);
	sandbox_destroy(builder.sandbox);
	plan_free(&builder.created.plan);
	plan_free(&builder.completed.plan);
	return status == -EPIPE ? 0 : status;
}
