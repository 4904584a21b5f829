/* The client's end of the launch socket. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/builder/builder.h"
#include "launcher/builder/line.h"
#include "launcher/builder/protocol.h"
#include "plan/json.h"

#define PROMPT_MS 1000
#define PATIENCE_MS 30000

struct client {
	struct run run;
	uint64_t opened_at; /* of the line, which is run.fd */
	struct result result;
	bool ended, recurs;
};

static const struct heritage no_heritage = { .streams = { -1, -1, -1 }, .interrupt = -1 };

static int
read_refusal(int socket, struct frame *frame)
{
	AUTO_JSON json_t *line = NULL;
	const char *message = "it gave no reason.";

	buffer_read_all(&frame->body, socket);
	line = json_loads(buffer_bytes(&frame->body), 0, NULL);
	json_unpack(line, "{s{ss}}", "error", "message", &message);
	return error_set(BUILDER_UNAVAILABLE, "the helper refused: %s", message);
}

/*
 * A healthy helper answers at once. Only after that do the caller's signals end the wait.
 * Silence is not BUILDER_UNAVAILABLE: the helper has the plan, so nobody else may run it too.
 */
static int
await_answer(int socket, uint64_t patience_ms, const struct heritage *heritage)
{
	struct pollfd waits[] = {
		{ .fd = socket, .events = POLLIN },
		{ .fd = heritage->interrupt, .events = POLLIN },
	};

	if (poll(waits, 1, PROMPT_MS) <= 0)
		poll(waits, COUNT_OF(waits), (int)MIN(patience_ms, PATIENCE_MS));
	if (waits[0].revents)
		return 0;
	return error_set(waits[1].revents ? -EINTR : -ETIMEDOUT,
			 "the helper did not answer. See `systemctl status osaboxd`.");
}

static int
await_start(struct run *run)
{
	AUTO_FRAME struct frame frame = { 0 };
	struct frame_started started;
	int status;

	status = frame_receive(run->fd, &frame);
	if (status == -EPROTO && buffer_bytes(&frame.body)[0] == '{')
		return read_refusal(run->fd, &frame);
	if (status < 0)
		return error_set(status, "the helper failed: %s See `journalctl -u osaboxd`.",
				 error_text());
	if (!frame_is(&frame, FRAME_STARTED, &started, sizeof(started)))
		return error_set(-EPERM, "%s", buffer_bytes(&frame.body));
	run->offer = started.offer;
	run->offer.via = LAUNCHER_VIA_HELPER;
	message_fds_unpack(&frame.fds, started.present, run->fds, RUN_FD_COUNT);
	return 0;
}

/* -EPERM: the builder has refused, and so has run nothing. */
static int
send_plan(struct client *client, const struct plan *plan, const struct heritage *heritage)
{
	struct heritage whole = *heritage;
	struct frame request = { 0 };
	int status;

	if (plan->custom)
		heritage_add_namespaces(&whole);
	status = protocol_write_plan(plan, &whole, &request);
	if (status >= 0 && client->run.fd < 0)
		status = client->run.fd = line_open(&client->opened_at);
	if (status >= 0) {
		int socket = client->run.fd;
		/* A builder that is kept may still be taking the last sandbox down. */
		uint64_t patience_ms =
			MAX(plan->limits[LIMIT_TIMEOUT], client->recurs ? FRAME_PATIENCE_MS : 0);

		/* If it has hung up already, the reason is waiting to be read. */
		frame_send(socket, FRAME_PLAN, buffer_bytes(&request.body),
			   buffer_length(&request.body), &request.fds);
		protocol_send_descriptors(socket, heritage);
		status = await_answer(socket, patience_ms, heritage) ?: await_start(&client->run);
	}
	buffer_free(&request.body);
	return status;
}

static int
client_start(const struct plan *plan, const struct heritage *heritage, struct run **run)
{
	struct client started = { run_initial(&builder_engine), .recurs = heritage->recurs };
	int kept = started.run.fd = line_take_kept(&started.opened_at);
	int status = send_plan(&started, plan, heritage);

	/* It may have grown too old while it took the last sandbox down. */
	if (status == -EPERM && kept >= 0 && started.recurs) {
		fd_close(&started.run.fd);
		status = send_plan(&started, plan, heritage);
	}
	if (status < 0) {
		fd_close(&started.run.fd);
		return status;
	}
	*run = memcpy(must(malloc(sizeof(started))), &started, sizeof(started));
	return 0;
}

static void
client_foresee(struct run *run, const struct plan *draft)
{
	AUTO_FRAME struct frame frame = { 0 };

	if (protocol_write_plan(draft, &no_heritage, &frame) == 0)
		frame_send(run->fd, FRAME_DRAFT, buffer_bytes(&frame.body),
			   buffer_length(&frame.body), NULL);
}

/* A builder that has hung up never gets the plan. */
static int
client_resume(struct run *run, const struct plan *plan)
{
	int status = -EPERM;

	if (poll(&(struct pollfd){ .fd = run->fd, .events = POLLIN }, 1, 0) == 0)
		status = send_plan((struct client *)run, plan, &no_heritage);
	return status == -EPERM ? -ESTALE : status;
}

static enum run_event
client_step(struct run *run)
{
	struct client *client = (struct client *)run;
	AUTO_FRAME struct frame frame = { 0 };
	int status;

	if (client->ended)
		return RUN_ENDED;
	if (poll(&(struct pollfd){ .fd = run->fd, .events = POLLIN }, 1, 0) <= 0)
		return RUN_QUIET;
	status = frame_receive(run->fd, &frame);
	if (status == 0 && frame.kind == FRAME_STOPPED)
		return RUN_STOPPED;
	if (status < 0 ||
	    !frame_is(&frame, FRAME_RESULT, &client->result, sizeof(client->result))) {
		error_record(-EPIPE,
			     "the helper's builder was ended, and the run with it. It may have "
			     "met a [helper] ceiling, or been killed.");
		client->result.enforced_by = run->offer.enforced_by;
		result_fail(&client->result);
		client->recurs = false;
	}
	client->ended = true;
	return RUN_ENDED;
}

static void
client_order(struct run *run, struct order order)
{
	frame_send(run->fd, FRAME_ORDER, &order, sizeof(order), NULL);
}

static void
client_finish(struct run *run, struct result *result)
{
	struct client *client = (struct client *)run;

	*result = client->result;
	result->egress = NULL;
	if (!client->recurs) /* so that the builder ends while the result is reported */
		shutdown(run->fd, SHUT_WR);
}

/* The builder hangs up once it has taken the sandbox down. */
static void
client_release(struct run *run)
{
	struct client *client = (struct client *)run;

	if (client->recurs && client->ended && line_is_young(client->opened_at)) {
		line_keep(fd_take(&run->fd), client->opened_at);
	} else {
		shutdown(run->fd, SHUT_WR);
		poll(&(struct pollfd){ .fd = run->fd, .events = POLLRDHUP }, 1, FRAME_PATIENCE_MS);
	}
	run_close(run);
	free(run);
}

const struct engine builder_engine = { client_start, client_foresee, client_resume, client_step,
				       client_order, client_finish,  client_release };
