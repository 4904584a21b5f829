#include "gateway/worker.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"
#include "gateway/output.h"
#include "gateway/questions.h"
#include "launcher/engine.h"
#include "launcher/missing.h"
#include "launcher/registry.h"
#include "netproxy/door/door.h"
#include "plan/audit/audit.h"

/* With this much unsent, the command's pipes and the proxy are left to fill, and so they wait. */
#define BACKLOG_MAX (256 << 10)
#define ANSWER_LINE_MAX (64 << 20)

struct worker {
	const struct gateway *gateway;
	struct call *call;
	struct rpc_peer connection;
	struct plan plan, model; /* the second is that of a sandbox built ahead */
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
	struct worker *worker = context;

	if (worker->call->stream)
		rpc_queue(&worker->connection, WORKER_OTHER, question_report(worker->call, event));
	if (news)
		output_say(&worker->err,
			   json_string_value(json_object_get(event, "message")) ?: "");
}

static void
answer(struct worker *worker, json_t *response)
{
	AUTO_JSON json_t *translated = question_answer(response);
	const char *id = json_string_value(json_object_get(response, "id")) ?: "";

	if (json_object_del(worker->unanswered, id) == 0)
		door_answer(worker->door, translated);
}

static void
refuse_unanswered(struct worker *worker)
{
	while (json_object_size(worker->unanswered) > 0) {
		AUTO_JSON json_t *id =
			json_string(json_object_iter_key(json_object_iter(worker->unanswered)));
		AUTO_JSON json_t *response =
			rpc_error(id, RPC_NO_ANSWER, "the gateway has gone", NULL);

		answer(worker, response);
	}
}

static void
hear_question(void *context, json_t *event)
{
	struct worker *worker = context;
	json_t *question = question_ask(worker->call, event);

	json_object_set_new(worker->unanswered, json_string_value(json_object_get(question, "id")),
			    json_null());
	rpc_queue(&worker->connection, WORKER_OTHER, question);
	if (worker->client_mute)
		refuse_unanswered(worker);
}

/* Sealed, so that the command cannot store anything in it. */
static int
open_input(const struct buffer *input)
{
	AUTO_CLOSE int fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || fd_write_all(fd, buffer_bytes(input), buffer_length(input)) < 0 ||
	    lseek(fd, 0, SEEK_SET) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
		return error_set(-errno, "cannot hand the command its input: %m.");
	return fd_take(&fd);
}

static int
start(struct worker *worker)
{
	const struct door_owner owner = { hear_request, hear_question, worker };
	AUTO_CLOSE int input = open_input(&worker->call->input);
	AUTO_CLOSE int out = output_open(&worker->out, "stdout", worker->call, &worker->connection);
	AUTO_CLOSE int err = output_open(&worker->err, "stderr", worker->call, &worker->connection);
	struct heritage heritage;

	TRY(MIN(input, MIN(out, err)));
	buffer_free(&worker->call->input);
	if (worker->plan.listen)
		TRY(door_create(&worker->plan, &owner, &worker->door));
	heritage_init(&heritage);
	memcpy(heritage.streams, (int[]){ input, out, err }, sizeof(heritage.streams));
	heritage.quiet = true;
	if (worker->run) {
		int status = worker->run->engine->resume(worker->run, &worker->plan, &heritage);

		if (status != -ESTALE)
			return status;
		launcher_release(TAKE(worker->run));
	}
	return engine_start(&worker->plan, LAUNCHER_VIA_AUTO, &heritage, &worker->run);
}

/* Returns false if the run is to be cancelled. */
static bool
hear_connection(struct worker *worker)
{
	struct rpc_peer *connection = &worker->connection;
	ssize_t got = buffer_read(&connection->in, connection->fd);
	bool wanted = got > 0 || got == -EAGAIN;

	if (!wanted)
		rpc_close(connection);
	for (size_t length; connection->fd >= 0 && (length = rpc_line(connection)) > 0;
	     rpc_drop(connection, length)) {
		AUTO_JSON json_t *message = json_loadb(buffer_bytes(&connection->in), length,
						       JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

		wanted &= !json_is_true(message);
		worker->client_mute |= json_is_false(message);
		if (json_is_object(message))
			answer(worker, message);
	}
	if (worker->client_mute)
		refuse_unanswered(worker);
	return wanted;
}

static void
supervise(struct worker *worker)
{
	enum {
		ENGINE,
		CONNECTION,
		OUT,
		ERR,
		DOOR,
		REGISTRY
	};
	struct run *run = worker->run;
	struct registry *registry = worker->registry = registry_open(&worker->plan, run);
	int door = worker->door ? door_begin(worker->door, &run->fds[RUN_FD_PROXY_PORT]) : -1;

	if (buffer_length(&worker->connection.in) > 0 && !hear_connection(worker))
		run->engine->order(run, (struct order){ ORDER_CANCEL, 0 });
	while (run->engine->step(run) != RUN_ENDED) {
		bool room = buffer_length(&worker->connection.out) < BACKLOG_MAX;
		struct pollfd waits[] = {
			[ENGINE] = { run->fd, POLLIN, 0 },
			[CONNECTION] = rpc_wait(&worker->connection, true),
			[OUT] = { room ? worker->out.fd : -1, POLLIN, 0 },
			[ERR] = { room ? worker->err.fd : -1, POLLIN, 0 },
			[DOOR] = { room ? door : -1, POLLIN, 0 },
			[REGISTRY] = { registry_fd(registry), POLLIN, 0 },
		};

		poll(waits, COUNT_OF(waits), clock_timeout(run->wake_at));
		if (waits[OUT].revents)
			output_read(&worker->out);
		if (waits[ERR].revents)
			output_read(&worker->err);
		if (waits[DOOR].revents)
			door_step(worker->door);
		if (((waits[CONNECTION].revents & ~POLLOUT) && !hear_connection(worker)) ||
		    (waits[REGISTRY].revents && registry_step(registry)))
			run->engine->order(run, (struct order){ ORDER_CANCEL, 0 });
		rpc_flush(&worker->connection);
	}
	run->engine->finish(run, &worker->result);
	missing_advise(&worker->plan, &worker->result);
	output_drain(&worker->out);
	output_drain(&worker->err);
	if (worker->door)
		door_finish(worker->door, &worker->result);
}

static json_t *
run_reply(struct worker *worker)
{
	json_t *result = json_from_result(&worker->plan, &worker->result);

	if (worker->result.message[0])
		output_say(&worker->err, worker->result.message);
	output_finish(&worker->out, result);
	output_finish(&worker->err, result);
	json_object_set_new(result, "truncated",
			    json_boolean(worker->out.truncated || worker->err.truncated));
	return rpc_result(worker->call->id, result);
}

static size_t
body_length(const json_t *response)
{
	const char *digits = json_string_value(json_object_get(response, "body_base64"));

	return digits ? strcspn(digits, "=") * 3 / 4
		      : json_string_length(json_object_get(response, "body"));
}

static json_t *
fetch_reply(struct worker *worker)
{
	const struct buffer *printed = &worker->out.kept;
	AUTO_JSON json_t *response =
		json_loadb(buffer_bytes(printed), buffer_length(printed), JSON_ALLOW_NUL, NULL);
	const char *why = worker->result.message[0] ? worker->result.message
						    : buffer_bytes(&worker->err.kept);

	if (response && body_length(response) <= CALL_FETCHED_MAX)
		return rpc_result(worker->call->id, json_incref(response));
	if (response || worker->out.truncated)
		why = "the answer is too long for one message. Fetch it in a run.";
	return rpc_error(worker->call->id, RPC_NO_ANSWER, why,
			 json_from_result(&worker->plan, &worker->result));
}

/* Returns 0, or the code of the error. The policy is read now, so an edit reaches this call. */
static enum rpc_code
decide(struct worker *worker)
{
	const struct gateway *gateway = worker->gateway;
	AUTO_CLOSE int state = place_open(PLACE_STATE); /* only what exists can be hidden */
	struct policy policy;
	int status;

	if ((gateway->system ? policy_load_system : policy_load)(gateway->policy, &policy) < 0)
		return RPC_BROKEN_POLICY;
	worker->call->request.socket = gateway->socket;
	status = request_plan(&worker->call->request, &policy, &worker->plan);
	policy_free(&policy);
	return status < 0 ? RPC_REFUSED : 0;
}

static json_t *
explain(struct worker *worker)
{
	enum rpc_code code = decide(worker);
	struct launcher_offer offer;

	if (code || launcher_probe(&worker->plan, LAUNCHER_VIA_AUTO, &offer) < 0)
		return rpc_error(worker->call->id, code ?: RPC_REFUSED, error_text(), NULL);
	return rpc_result(worker->call->id, worker->gateway->explain(&worker->plan, &offer));
}

/* The log has its line before the client has its reply. A refusal is logged too. */
static json_t *
run(struct worker *worker)
{
	struct result *result = &worker->result;
	struct audit audit = { -1, -1 };
	enum rpc_code code = decide(worker);
	bool loggable;

	if (code)
		result_fail(result);
	loggable = request_check_state(&worker->plan) == 0 && audit_open(&audit) == 0;
	if (!code && (!loggable || start(worker) < 0)) {
		code = RPC_REFUSED;
		result_fail(result);
	}
	if (!code)
		supervise(worker);
	if (loggable && audit_run(&audit, &worker->plan, result) < 0)
		result_say(result, "%s", error_text());
	audit_close(&audit);
	registry_close(TAKE(worker->registry));
	if (code)
		return rpc_error(worker->call->id, code, result->message,
				 json_from_result(&worker->plan, result));
	return worker->call->method == METHOD_RUN ? run_reply(worker) : fetch_reply(worker);
}

static void
serve(struct worker *worker, struct call *call)
{
	struct rpc_peer *connection = &worker->connection;

	worker->call = call;
	rpc_queue(connection, WORKER_REPLY,
		  call->method == METHOD_EXPLAIN ? explain(worker) : run(worker));
	rpc_flush(connection);
	launcher_release(TAKE(worker->run));
	door_free(worker->door);
	while (rpc_flush(connection) && buffer_length(&connection->out) > 0)
		poll(&(struct pollfd){ connection->fd, POLLOUT, 0 }, 1, -1);
	request_release(&worker->plan);
}

static void
begin(struct worker *worker, const struct gateway *gateway, int socket)
{
	*worker = (struct worker){ .gateway = gateway,
				   .connection = rpc_peer(socket, ANSWER_LINE_MAX),
				   .unanswered = must(json_object()) };
	plan_init(&worker->plan);
}

void
worker_serve(const struct gateway *gateway, struct call *call, int socket)
{
	struct worker worker;

	begin(&worker, gateway, socket);
	serve(&worker, call);
}

/* If this fails, the call will start a sandbox as any other does, and learn why. */
static void
build_ahead(struct worker *worker, json_t *parameters)
{
	AUTO_CALL struct call call = { .method = METHOD_RUN };
	struct heritage heritage;

	worker->call = &call;
	heritage_init(&heritage);
	heritage.ahead = heritage.quiet = true;
	if (call_read(&call, parameters) == 0 && decide(worker) == 0 &&
	    worker->plan.engine == PLAN_ENGINE_NATIVE) {
		worker->model = worker->plan;
		plan_init(&worker->plan);
		engine_start(&worker->model, LAUNCHER_VIA_AUTO, &heritage, &worker->run);
	}
	worker->call = NULL;
	request_release(&worker->plan);
	plan_init(&worker->plan);
}

static json_t *
await_call(struct rpc_peer *connection)
{
	json_t *message;
	size_t length;

	while ((length = rpc_line(connection)) == 0) {
		ssize_t got;

		poll(&(struct pollfd){ connection->fd, POLLIN, 0 }, 1, -1);
		got = buffer_read(&connection->in, connection->fd);
		if (got <= 0 && got != -EAGAIN)
			return NULL;
	}
	message = json_loadb(buffer_bytes(&connection->in), length, JSON_ALLOW_NUL, NULL);
	rpc_drop(connection, length);
	return message;
}

void
worker_stand_by(const struct gateway *gateway, json_t *model, int socket)
{
	AUTO_CALL struct call call = { .method = METHOD_RUN };
	AUTO_JSON json_t *message = NULL;
	struct worker worker;

	begin(&worker, gateway, socket);
	build_ahead(&worker, model);
	message = await_call(&worker.connection);
	call.id = json_object_get(message, "id");
	if (call.id && call_read(&call, json_object_get(message, "params")) == 0)
		serve(&worker, &call);
	launcher_release(worker.run);
	request_release(&worker.model);
}
