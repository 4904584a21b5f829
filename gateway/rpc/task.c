#include "gateway/rpc/task.h"

#include <sys/mman.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/places.h"
#include "gateway/rpc/changes.h"
#include "gateway/rpc/output.h"
#include "gateway/rpc/questions.h"
#include "gateway/rpc/sessions.h"
#include "run/explain.h"
#include "run/session/client.h"

/* With this much unsent, the command's pipes and the proxy are left to fill, and so they wait. */
#define BACKLOG_MAX (256 << 10)

struct task {
	struct worker *worker;
	struct call *call;
	struct rpc_peer *connection;
	struct run run;
	struct output out, err;
	json_t *unanswered; /* the proxy's open questions, by id */
	bool client_mute;
};

static void
answer(struct task *task, json_t *response)
{
	AUTO_JSON json_t *translated = question_answer(response);
	const char *id = json_get_text(response, "id") ?: "";

	if (json_object_del(task->unanswered, id) == 0)
		run_answer(&task->run, translated);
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
ask(struct task *task, json_t *details)
{
	json_t *question = question_ask(task->call, details);

	json_object_set_new(task->unanswered, json_get_text(question, "id"), json_null());
	rpc_queue(task->connection, WORKER_OTHER, question);
	if (task->client_mute)
		refuse_unanswered(task);
}

static void
hear(void *context, const struct event *event)
{
	struct task *task = context;

	if (event->kind == EVENT_REQUEST && task->call->stream)
		rpc_queue(task->connection, WORKER_OTHER,
			  question_report(task->call, event->details));
	if (event->kind == EVENT_DENIAL)
		output_say(&task->err, event->request.denial.reason);
	if (event->kind == EVENT_APPROVAL || event->kind == EVENT_CALL)
		ask(task, event->details);
}

/* It is sealed, so that the command cannot store anything in it. */
static int
open_input(struct buffer *input, int *theirs)
{
	int fd = *theirs = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || fd_write_all(fd, buffer_bytes(input), buffer_length(input)) < 0 ||
	    lseek(fd, 0, SEEK_SET) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
		return error_set(-errno, "cannot hand the command its input: %m.");
	buffer_free(input);
	return 0;
}

static int
open_output(struct task *task, struct output *output, const char *name, int *theirs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(-errno, "cannot make the command's streams: %m.");
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	*output = output_from(ends[0], name, task->call, task->connection);
	*theirs = ends[1];
	return 0;
}

static int
start(struct task *task, struct inherited *inherited)
{
	struct request *request = &task->call->request;
	struct run *run = &task->run;

	TRY(open_input(&task->call->input, &inherited->streams[STDIN_FILENO]));
	TRY(open_output(task, &task->out, "stdout", &inherited->streams[STDOUT_FILENO]));
	TRY(open_output(task, &task->err, "stderr", &inherited->streams[STDERR_FILENO]));
	if (!call_is_for_sessions(task->call)) {
		TRY(run_create(run, SANDBOX_DEFAULTS, TAKE(task->worker->spare.sandbox)));
		return run_exec(run, inherited);
	}
	TRY(session_attach(run, request->session, request));
	TRY(run_exec(run, inherited));
	/* The questions for the gateway name these. */
	request->agent = run->plan.origin.agent;
	request->trust = run->plan.origin.trust;
	return 0;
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

/* Returns false once the command has ended. */
static bool
turn(struct task *task)
{
	bool full = buffer_length(&task->connection->out) >= BACKLOG_MAX;
	struct pollfd waits[] = {
		rpc_wait(task->connection, true),
		{ full ? -1 : task->out.fd, POLLIN, 0 },
		{ full ? -1 : task->err.fd, POLLIN, 0 },
	};

	task->run.holds_events = full;
	if (!run_poll(&task->run, waits, COUNT_OF(waits), CLOCK_NEVER))
		return false;
	if (waits[STDOUT_FILENO].revents)
		output_read(&task->out);
	if (waits[STDERR_FILENO].revents)
		output_read(&task->err);
	if ((waits[0].revents & ~POLLOUT) && !hear_connection(task))
		run_control(&task->run, REQUEST_CANCEL, 0);
	rpc_flush(task->connection);
	return true;
}

static int
execute(struct task *task)
{
	struct inherited inherited;
	int status;

	inherited_init(&inherited);
	inherited.quiet = true;
	status = start(task, &inherited);
	FOR_EACH(stream, inherited.streams)
		fd_close(stream);
	TRY(status);
	if (buffer_length(&task->connection->in) > 0 && !hear_connection(task))
		run_control(&task->run, REQUEST_CANCEL, 0);
	while (turn(task))
		;
	output_drain(&task->out);
	output_drain(&task->err);
	job_read_output(&task->run.job, buffer_bytes(&task->out.tail),
			buffer_length(&task->out.tail));
	job_read_output(&task->run.job, buffer_bytes(&task->err.tail),
			buffer_length(&task->err.tail));
	if (call_is_for_sessions(task->call))
		session_keep_output(&task->run, (int[]){ task->out.fd, task->err.fd });
	return 0;
}

static void
queue_result(struct task *task)
{
	json_t *result = json_from_result(&task->run.plan, &task->run.job.result);

	if (task->run.job.result.message[0])
		output_say(&task->err, task->run.job.result.message);
	FOR_EACH_IN(hint, task->run.job.result.hints) {
		const char *line = hints_line(job_hints(&task->run.job), hint);

		if (line)
			output_say(&task->err, line);
	}
	json_object_set_new(result, "warnings", json_from_strings(&task->run.plan.origin.warnings));
	json_object_set_new(result, "truncated",
			    json_boolean(task->out.truncated || task->err.truncated));
	rpc_begin_result(task->connection, WORKER_REPLY, task->call->id, result);
	output_add_to_result(&task->out);
	output_add_to_result(&task->err);
	rpc_end_result(task->connection);
}

static size_t
body_length(const json_t *response)
{
	const char *digits = json_get_text(response, "body_base64");

	return digits ? strcspn(digits, "=") * 3 / 4
		      : json_string_length(json_object_get(response, "body"));
}

static json_t *
fetch_reply(struct task *task)
{
	const struct buffer *printed = &task->out.kept;
	AUTO_JSON json_t *response =
		json_loadb(buffer_bytes(printed), buffer_length(printed), JSON_ALLOW_NUL, NULL);
	const char *why = task->run.job.result.message[0] ? task->run.job.result.message
							  : buffer_bytes(&task->err.kept);

	buffer_free(&task->out.kept);
	if (response && body_length(response) <= CALL_FETCHED_MAX)
		return rpc_result(task->call->id, json_incref(response));
	if (response || task->out.truncated)
		why = "the answer is too long for one message. Fetch it in a run.";
	return rpc_error(task->call->id, RPC_NO_ANSWER, why,
			 json_from_result(&task->run.plan, &task->run.job.result));
}

/* Returns 0, or the code of the error. The policy is read now, so an edit reaches this call. */
static enum rpc_code
decide(struct task *task)
{
	const struct gateway *gateway = task->worker->gateway;
	struct policy *policy = &task->worker->policy;

	if (policy_refresh(gateway->policy, gateway->system, policy) < 0)
		return RPC_BROKEN_POLICY;
	task->call->request.socket = gateway->socket;
	return run_decide(&task->run, &task->call->request, policy) < 0 ? RPC_REFUSED : 0;
}

static json_t *
explain(struct task *task)
{
	enum rpc_code code = decide(task);
	struct enforcement enforcement;

	if (code || run_probe(&task->run, LAUNCHER_VIA_AUTO, &enforcement) < 0)
		return rpc_error(task->call->id, code ?: RPC_REFUSED, error_text(), NULL);
	return rpc_result(task->call->id, explain_json(&task->run.job, &enforcement));
}

/* The log has its line before the client has its reply. A refusal is logged too. */
static void
run(struct task *task)
{
	const struct result *result = &task->run.job.result;
	enum rpc_code code = decide(task);

	if (code)
		job_refuse(&task->run.job);
	if (run_open_log(&task->run) < 0 || code || execute(task) < 0) {
		code = code ?: RPC_REFUSED;
		job_refuse(&task->run.job);
	}
	run_finish(&task->run);
	if (code)
		rpc_queue(task->connection, WORKER_REPLY,
			  rpc_error(task->call->id, code, result->message,
				    json_from_result(&task->run.plan, result)));
	else if (task->call->method == METHOD_FETCH)
		rpc_queue(task->connection, WORKER_REPLY, fetch_reply(task));
	else
		queue_result(task);
}

/* The session decides, and writes the log. */
static void
run_in_session(struct task *task)
{
	const struct result *result = &task->run.job.result;
	int status = execute(task);

	if (status < 0)
		job_refuse(&task->run.job);
	run_finish(&task->run);
	if (status < 0)
		rpc_queue(task->connection, WORKER_REPLY,
			  rpc_error(task->call->id, sessions_error_code(status), result->message,
				    json_from_result(&task->run.plan, result)));
	else if (task->call->path)
		sessions_reply_for_file(task->call, result, &task->out, &task->err);
	else
		queue_result(task);
}

/* A read waits until the connection has something to say. If that is no cancel, it waits on. */
static int
read_job(struct task *task, json_t **reply)
{
	struct rpc_peer *connection = task->connection;
	uint64_t deadline = clock_deadline(task->call->wait_ms);
	AUTO_BUFFER struct buffer data = { .limit = SIZE_MAX / 4, .bulk = true };
	int status;

	do {
		bool wanted = hear_connection(task);
		const struct session_question question = {
			.job = task->call->job,
			.after = task->call->offset,
			.wait_ms = wanted ? deadline - MIN(deadline, clock_now_ms()) : 0,
		};

		status = session_ask(task->call->request.session, ASK_READ, &question,
				     wanted ? connection->fd : -1, reply, &data);
	} while (status == -EINTR);
	TRY(status);
	json_put_bytes(*reply, "data", buffer_bytes(&data), buffer_length(&data));
	return 0;
}

static void
serve_session(struct task *task)
{
	const struct gateway *gateway = task->worker->gateway;
	struct policy *policy = &task->worker->policy;
	struct call *call = task->call;
	json_t *reply = NULL;
	int status;

	spare_release(&task->worker->spare);
	if (policy_refresh(gateway->policy, gateway->system, policy) < 0) {
		rpc_queue(task->connection, WORKER_REPLY,
			  rpc_error(call->id, RPC_BROKEN_POLICY, error_text(), NULL));
		return;
	}
	/* With no socket, a session would take us for a person. */
	session_act_for_gateway(gateway->socket ?: place_socket(), policy->path);
	if (call->request.argv.count > 0 && !call->background) {
		run_in_session(task);
		return;
	}
	status = call->method == METHOD_JOB_READ ? read_job(task, &reply)
						 : sessions_serve(gateway, call, &reply);
	rpc_queue(task->connection, WORKER_REPLY,
		  status < 0 ? rpc_error(call->id, sessions_error_code(status), error_text(), NULL)
			     : rpc_result(call->id, reply));
}

void
task_serve(struct worker *worker, struct call *call)
{
	struct rpc_peer *connection = &worker->connection;
	struct task task = { worker,       call,         connection,
			     .out.fd = -1, .err.fd = -1, .unanswered = must(json_object()) };

	call->serial = worker->calls++;
	run_init(&task.run, (struct event_listener){ hear, &task });
	task.run.answers = true;
	if (call->method == METHOD_EXPLAIN)
		rpc_queue(connection, WORKER_REPLY, explain(&task));
	else if (call_is_for_changes(call))
		rpc_queue(connection, WORKER_REPLY, changes_serve(call));
	else if (call_is_for_sessions(call))
		serve_session(&task);
	else
		run(&task);
	rpc_flush(connection);
	run_destroy(&task.run);
	output_free(&task.out);
	output_free(&task.err);
	json_decref(task.unanswered);
	while (rpc_flush(connection) && buffer_length(&connection->out) > 0)
		poll(&(struct pollfd){ connection->fd, POLLOUT, 0 }, 1, -1);
	if (!call_is_for_sessions(call))
		spare_remember(&worker->spare, &task.run);
	run_free(&task.run);
}
