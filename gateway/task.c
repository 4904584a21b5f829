/* One call: policy, plan, engine, reply. */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"
#include "gateway/output.h"
#include "gateway/questions.h"
#include "gateway/worker.h"
#include "launcher/engine.h"
#include "launcher/missing.h"
#include "launcher/registry.h"
#include "netproxy/door/door.h"
#include "plan/audit/audit.h"

/* With this much unsent, the command's pipes and the proxy are left to fill, and so they wait. */
#define BACKLOG_MAX (256 << 10)

struct task {
	struct worker *worker;
	struct call *call;
	struct rpc_peer *connection;
	struct plan plan;
	struct result result;
	struct output out, err;
	struct run *run;
	struct door *door;
	struct registry *registry;
	json_t *unanswered; /* the proxy's open questions, by id */
	bool client_mute;
};

static void
hear_request(void *context, json_t *event, bool news)
{
	struct task *task = context;

	if (task->call->stream)
		rpc_queue(task->connection, WORKER_OTHER, question_report(task->call, event));
	if (news)
		output_say(&task->err, json_string_value(json_object_get(event, "message")) ?: "");
}

static void
answer(struct task *task, json_t *response)
{
	AUTO_JSON json_t *translated = question_answer(response);
	const char *id = json_string_value(json_object_get(response, "id")) ?: "";

	if (json_object_del(task->unanswered, id) == 0)
		door_answer(task->door, translated);
}

static void
refuse_unanswered(struct task *task)
{
	while (json_object_size(task->unanswered) > 0) {
		AUTO_JSON json_t *id =
			json_string(json_object_iter_key(json_object_iter(task->unanswered)));
		AUTO_JSON json_t *response =
			rpc_error(id, RPC_NO_ANSWER, "the gateway has gone", NULL);

		answer(task, response);
	}
}

static void
hear_question(void *context, json_t *event)
{
	struct task *task = context;
	json_t *question = question_ask(task->call, event);

	json_object_set_new(task->unanswered, json_string_value(json_object_get(question, "id")),
			    json_null());
	rpc_queue(task->connection, WORKER_OTHER, question);
	if (task->client_mute)
		refuse_unanswered(task);
}

static int
start(struct task *task)
{
	const struct door_owner owner = { hear_request, hear_question, task };
	struct spare *spare = &task->worker->spare;
	struct plumbing *plumbing = &spare->plumbing;
	int status;

	TRY(plumbing_open(plumbing));
	TRY(plumbing_give_input(plumbing, &task->call->input));
	buffer_free(&task->call->input);
	task->out = output_from(fd_take(&plumbing->out), "stdout", task->call, task->connection);
	task->err = output_from(fd_take(&plumbing->err), "stderr", task->call, task->connection);
	if (task->plan.listen)
		TRY(door_create(&task->plan, &owner, &task->door));
	status = spare_start(spare, &task->plan, &task->run);
	plumbing_close(plumbing);
	return status;
}

/* Returns false if the run is to be cancelled. */
static bool
hear_connection(struct task *task)
{
	struct rpc_peer *connection = task->connection;
	ssize_t got = buffer_read(&connection->in, connection->fd);
	bool wanted = got > 0 || got == -EAGAIN;

	if (!wanted)
		rpc_close(connection);
	for (size_t length; connection->fd >= 0 && (length = rpc_line(connection)) > 0;
	     rpc_drop(connection, length)) {
		AUTO_JSON json_t *message = json_loadb(buffer_bytes(&connection->in), length,
						       JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

		wanted &= !json_is_true(message);
		task->client_mute |= json_is_false(message);
		if (json_is_object(message))
			answer(task, message);
	}
	if (task->client_mute)
		refuse_unanswered(task);
	return wanted;
}

static void
supervise(struct task *task)
{
	enum {
		ENGINE,
		CONNECTION,
		OUT,
		ERR,
		DOOR,
		REGISTRY
	};
	struct run *run = task->run;
	struct registry *registry = task->registry = registry_open(&task->plan, run);
	int door = task->door ? door_begin(task->door, &run->fds[RUN_FD_PROXY_PORT]) : -1;

	if (buffer_length(&task->connection->in) > 0 && !hear_connection(task))
		run->engine->order(run, (struct order){ ORDER_CANCEL, 0 });
	while (run->engine->step(run) != RUN_ENDED) {
		bool room = buffer_length(&task->connection->out) < BACKLOG_MAX;
		struct pollfd waits[] = {
			[ENGINE] = { run->fd, POLLIN, 0 },
			[CONNECTION] = rpc_wait(task->connection, true),
			[OUT] = { room ? task->out.fd : -1, POLLIN, 0 },
			[ERR] = { room ? task->err.fd : -1, POLLIN, 0 },
			[DOOR] = { room ? door : -1, POLLIN, 0 },
			[REGISTRY] = { registry_fd(registry), POLLIN, 0 },
		};

		poll(waits, COUNT_OF(waits), clock_timeout(run->wake_at));
		if (waits[OUT].revents)
			output_read(&task->out);
		if (waits[ERR].revents)
			output_read(&task->err);
		if (waits[DOOR].revents)
			door_step(task->door);
		if (((waits[CONNECTION].revents & ~POLLOUT) && !hear_connection(task)) ||
		    (waits[REGISTRY].revents && registry_step(registry)))
			run->engine->order(run, (struct order){ ORDER_CANCEL, 0 });
		rpc_flush(task->connection);
	}
	run->engine->finish(run, &task->result);
	missing_advise(&task->plan, &task->result);
	output_drain(&task->out);
	output_drain(&task->err);
	if (task->door)
		door_finish(task->door, &task->result);
}

static void
queue_result(struct task *task)
{
	json_t *result = json_from_result(&task->plan, &task->result);

	if (task->result.message[0])
		output_say(&task->err, task->result.message);
	json_object_set_new(result, "truncated",
			    json_boolean(task->out.truncated || task->err.truncated));
	rpc_begin_result(task->connection, WORKER_REPLY, task->call->id, result);
	rpc_add_bytes(task->connection, task->out.name, &task->out.kept);
	rpc_add_bytes(task->connection, task->err.name, &task->err.kept);
	rpc_end_result(task->connection);
}

static size_t
body_length(const json_t *response)
{
	const char *digits = json_string_value(json_object_get(response, "body_base64"));

	return digits ? strcspn(digits, "=") * 3 / 4
		      : json_string_length(json_object_get(response, "body"));
}

static json_t *
fetch_reply(struct task *task)
{
	const struct buffer *printed = &task->out.kept;
	AUTO_JSON json_t *response =
		json_loadb(buffer_bytes(printed), buffer_length(printed), JSON_ALLOW_NUL, NULL);
	const char *why =
		task->result.message[0] ? task->result.message : buffer_bytes(&task->err.kept);

	buffer_free(&task->out.kept);
	if (response && body_length(response) <= CALL_FETCHED_MAX)
		return rpc_result(task->call->id, json_incref(response));
	if (response || task->out.truncated)
		why = "the answer is too long for one message. Fetch it in a run.";
	return rpc_error(task->call->id, RPC_NO_ANSWER, why,
			 json_from_result(&task->plan, &task->result));
}

/* Returns 0, or the code of the error. The policy is read now, so an edit reaches this call. */
static enum rpc_code
decide(struct task *task)
{
	const struct gateway *gateway = task->worker->gateway;
	AUTO_CLOSE int state = place_open(PLACE_STATE); /* only what exists can be hidden */
	struct policy *policy = &task->worker->policy;

	if (policy_refresh(gateway->policy, gateway->system, policy) < 0)
		return RPC_BROKEN_POLICY;
	task->call->request.socket = gateway->socket;
	task->call->request.foresee = spare_foresee;
	task->call->request.context = &task->worker->spare;
	return request_plan(&task->call->request, policy, &task->plan) < 0 ? RPC_REFUSED : 0;
}

static json_t *
explain(struct task *task)
{
	enum rpc_code code = decide(task);
	struct launcher_offer offer;

	if (code || launcher_probe(&task->plan, LAUNCHER_VIA_AUTO, &offer) < 0)
		return rpc_error(task->call->id, code ?: RPC_REFUSED, error_text(), NULL);
	return rpc_result(task->call->id, task->worker->gateway->explain(&task->plan, &offer));
}

/* The log has its line before the client has its reply. A refusal is logged too. */
static void
run(struct task *task)
{
	struct result *result = &task->result;
	struct audit audit = { -1, -1 };
	enum rpc_code code = decide(task);
	bool loggable;

	if (code)
		result_fail(result);
	loggable = request_check_state(&task->plan) == 0 && audit_open(&audit) == 0;
	if (!code && (!loggable || start(task) < 0)) {
		code = RPC_REFUSED;
		result_fail(result);
	}
	if (!code)
		supervise(task);
	if (loggable && audit_run(&audit, &task->plan, result) < 0)
		result_say(result, "%s", error_text());
	audit_close(&audit);
	registry_close(TAKE(task->registry));
	if (code)
		rpc_queue(task->connection, WORKER_REPLY,
			  rpc_error(task->call->id, code, result->message,
				    json_from_result(&task->plan, result)));
	else if (task->call->method == METHOD_FETCH)
		rpc_queue(task->connection, WORKER_REPLY, fetch_reply(task));
	else
		queue_result(task);
}

void
task_serve(struct worker *worker, struct call *call)
{
	struct rpc_peer *connection = &worker->connection;
	struct task task = { worker,       call,         connection,
			     .out.fd = -1, .err.fd = -1, .unanswered = must(json_object()) };

	call->serial = worker->calls++;
	plan_init(&task.plan);
	if (call->method == METHOD_EXPLAIN)
		rpc_queue(connection, WORKER_REPLY, explain(&task));
	else
		run(&task);
	rpc_flush(connection);
	launcher_release(task.run);
	door_free(task.door);
	output_free(&task.out);
	output_free(&task.err);
	json_decref(task.unanswered);
	while (rpc_flush(connection) && buffer_length(&connection->out) > 0)
		poll(&(struct pollfd){ connection->fd, POLLOUT, 0 }, 1, -1);
	spare_remember(&worker->spare, &task.plan);
}
