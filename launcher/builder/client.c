#include "launcher/builder/client.h"

#include <poll.h>
#include <unistd.h>

#include "base/places.h"
#include "base/socket.h"
#include "launcher/engines/engine.h"
#include "plan/json.h"

#define PROMPT_MS 1000 /* a healthy helper has answered by then */
#define ANSWER_TIMEOUT_MS 30000
#define TEARDOWN_TIMEOUT_MS 10000

struct client {
	struct sandbox sandbox; /* its `fd` is the connection */
	struct message incoming;
	bool ended, awaits_reached;
	int interrupt;
	uint64_t timeout_ms; /* for an answer */
};

static int early_connection = -1;

static const char *
launch_socket(struct arena *arena)
{
	return arena_printf(arena, "%s.launch", place_socket());
}

bool
builder_is_there(void)
{
	AUTO_ARENA struct arena arena = { 0 };

	return access(launch_socket(&arena), F_OK) == 0;
}

static int
call_helper(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = launch_socket(&arena);
	AUTO_CLOSE int fd = socket_connect(path);
	struct ucred peer;

	if (fd < 0) {
		error_record(fd, "cannot reach the helper at %s: %m. Set it up with `sudo %s`.",
			     path, place_program(&arena, "osabox-setup-helper"));
		return BUILDER_UNAVAILABLE;
	}
	/* Whoever listens gets our streams and our command. */
	if (socket_peer(fd, &peer) < 0 || peer.uid != 0)
		return error_set(BUILDER_UNAVAILABLE,
				 "what listens at %s is not root in this user namespace, "
				 "and so is not the helper. Call it from the host.",
				 path);
	return fd_take(&fd);
}

void
builder_call_early(void)
{
	early_connection = call_helper();
}

void
builder_hang_up(void)
{
	fd_close(&early_connection);
}

static int
explain_failure(struct client *client, int status)
{
	struct buffer *bytes = &client->incoming.bytes;
	AUTO_JSON json_t *line = NULL;
	const char *message = "it gave no reason.";

	if (status == -EPROTO && buffer_bytes(bytes)[0] != '{')
		return error_set(status, "the client and the helper are not of the same version. "
					 "Install both from one release.");
	if (status != -EPROTO)
		return error_set(status, "the helper failed: %m. See `journalctl -u osaboxd`.");
	buffer_read_all(bytes, client->sandbox.fd);
	line = json_loads(buffer_bytes(bytes), 0, NULL);
	json_unpack(line, "{s{ss}}", "error", "message", &message);
	return error_set(BUILDER_UNAVAILABLE, "the helper refused: %s", message);
}

/* The caller's signals end the wait only once the helper is late. */
static int
await_answer(const struct client *client)
{
	struct pollfd waits[] = {
		{ .fd = client->sandbox.fd, .events = POLLIN },
		{ .fd = client->interrupt, .events = POLLIN },
	};

	if (poll(waits, 1, PROMPT_MS) <= 0)
		poll(waits, COUNT_OF(waits), (int)MIN(client->timeout_ms, ANSWER_TIMEOUT_MS));
	if (waits[0].revents)
		return 0;
	return error_set(waits[1].revents ? -EINTR : -ETIMEDOUT,
			 "the helper did not answer. See `systemctl status osaboxd`.");
}

static int
await_report(struct client *client, enum report_type wanted)
{
	struct sandbox *sandbox = &client->sandbox;
	struct message *message = &client->incoming;
	struct report_fields report = { 0 };
	int status;

	TRY(await_answer(client));
	status = channel_receive(sandbox->fd, &launcher_reports, message, &report,
				 clock_deadline(ANSWER_TIMEOUT_MS));
	if (status < 0)
		return explain_failure(client, status);
	if (message->type != wanted)
		return error_set(report.code == -ESTALE ? -ESTALE : -EPERM, "%s",
				 report.ending.text);
	if (wanted == REPORT_READY)
		sandbox->enforcement = report.enforcement;
	sandbox->enforcement.by_helper = true;
	sandbox_take_fds(sandbox, message);
	message_free(message);
	return 0;
}

static int
client_complete(struct sandbox *sandbox, const struct sandbox_plan *plan, const char *roots)
{
	struct client *client = (struct client *)sandbox;
	int status;

	client->timeout_ms = plan->limits[LIMIT_TIMEOUT];
	TRY(request_late_mounts(sandbox->fd, plan, roots));
	status = await_report(client, REPORT_READY);
	return status == -EPIPE ? -ESTALE : status;
}

static int
client_exec(struct sandbox *sandbox, const struct command_plan *command,
	    const struct inherited *inherited)
{
	TRY(request_exec(sandbox->fd, command, inherited));
	return await_report((struct client *)sandbox, REPORT_STARTED);
}

static enum sandbox_state
client_step(struct sandbox *sandbox)
{
	struct client *client = (struct client *)sandbox;
	struct report_fields report = { 0 };
	int status = client->ended ? 0
				   : channel_receive(sandbox->fd, &launcher_reports,
						     &client->incoming, &report, 0);
	unsigned type = client->incoming.type;

	if (client->ended || status == -EAGAIN)
		return client->ended ? SANDBOX_ENDED : SANDBOX_RUNNING;
	message_free(&client->incoming);
	client->awaits_reached = false;
	sandbox->ending = report.ending;
	if (status == 0 && (type == REPORT_STOPPED || type == REPORT_REACHED))
		return type == REPORT_STOPPED ? SANDBOX_STOPPED : SANDBOX_RUNNING;
	if (status < 0 || type != REPORT_ENDED) {
		error_record(-EPIPE,
			     "the helper's builder was ended, and the run with it. It may have "
			     "met a [helper] ceiling, or been killed.");
		ending_fail(&sandbox->ending, EXIT_REFUSED);
	}
	client->ended = true;
	sandbox->wake_at = 0;
	return SANDBOX_ENDED;
}

static uint32_t
client_take_reached(struct sandbox *sandbox)
{
	struct client *client = (struct client *)sandbox;
	uint64_t deadline = clock_deadline(PROMPT_MS);

	request_control(sandbox->fd, REQUEST_REACHED, 0);
	for (client->awaits_reached = true; client->awaits_reached && !client->ended;
	     client_step(sandbox))
		if (!fd_await(sandbox->fd, POLLIN, deadline))
			return 0;
	return sandbox->ending.reached;
}

static void
client_control(struct sandbox *sandbox, enum request_type type, uint32_t value)
{
	request_control(sandbox->fd, type, value);
}

static void
client_free(struct client *client)
{
	sandbox_close_fds(&client->sandbox);
	fd_close(&client->sandbox.fd);
	message_free(&client->incoming);
	free(client);
}

/* The builder hangs up once it has taken the sandbox down. */
static void
client_destroy(struct sandbox *sandbox)
{
	shutdown(sandbox->fd, SHUT_WR);
	fd_await(sandbox->fd, POLLRDHUP, clock_deadline(TEARDOWN_TIMEOUT_MS));
	client_free((struct client *)sandbox);
}

/* If the helper has hung up already, its reason is waiting to be read. */
static int
request_sandbox(struct client *client, const struct sandbox_plan *plan,
		const struct sandbox_options *options)
{
	const struct request_fields fields = { *plan, options->roots, options->spare,
					       .has_engine_data = options->engine };
	int fd = early_connection >= 0 ? fd_take(&early_connection) : call_helper();

	TRY(fd);
	client->sandbox.fd = fd;
	if (channel_send(fd, &launcher_requests, REQUEST_CREATE, &fields, NULL) == -EMSGSIZE)
		return error_set(-EMSGSIZE,
				 "the mounts are too much for the helper, which takes %d bytes.",
				 LAUNCHER_BYTES_MAX);
	if (options->engine)
		TRY(options->engine->send(fd, options->engine_data));
	return await_report(client, options->spare ? REPORT_WAITING : REPORT_READY);
}

int
builder_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
	       struct sandbox **sandbox)
{
	static const struct sandbox_methods methods = {
		client_complete, client_exec,         client_step,
		client_control,  client_take_reached, client_destroy,
	};
	struct client *client = must(calloc(1, sizeof(*client)));
	int status;

	sandbox_init(&client->sandbox, &methods);
	client->interrupt = options->interrupt;
	client->timeout_ms = plan->limits[LIMIT_TIMEOUT];
	status = request_sandbox(client, plan, options);
	if (status < 0)
		client_free(client);
	else
		*sandbox = &client->sandbox;
	return status;
}
