#include "run/session/client.h"

#include "base/program.h"
#include "base/text.h"
#include "run/session/place.h"

#define STARTING_TRIES 200
#define STARTING_PAUSE_US 50000

/* A sandbox whose methods are carried out by the session. */
struct attached {
	struct sandbox sandbox; /* its `fd` is the connection */
	struct run *run;
	const struct request *request;
	struct message incoming;
	char name[];
};

static struct session_question gateway; /* for which this process acts, if `socket` is set */

static int
send_question(int fd, enum session_ask type, const struct session_question *question)
{
	int status = channel_send(fd, &session_asks, type, question, question->inherited.streams);

	if (status == -EMSGSIZE)
		return error_set(status,
				 "the request is too long for a session, which takes %zu bytes.",
				 session_asks.bytes_max);
	return 0; /* if the session has gone, so has its reply */
}

void
session_act_for_gateway(const char *socket, const char *policy)
{
	gateway = (struct session_question){ .socket = socket, .policy = policy };
}

/* The session judges a gateway on the same connection, so no other can take its name meanwhile. */
static int
call_session(const char *name)
{
	AUTO_CLOSE int fd = place_call_session(name);
	int status;

	TRY(fd);
	status = gateway.socket ? channel_send(fd, &session_asks, ASK_ADMIT, &gateway, NULL) : 0;
	if (status < 0 && status != -EPIPE && status != -ECONNRESET)
		return error_set(status, "cannot reach the session %s: %m.", name);
	return fd_take(&fd);
}

/* A session that has ended meanwhile says why to the next caller. */
static int
explain_silence(const char *name, int status)
{
	AUTO_CLOSE int again = status == -EPROTO ? -1 : place_call_session(name);

	if (again == -ESRCH)
		return again;
	return error_set(-EPIPE,
			 "the session %s did not reply. If an older Osabox started it, end it with "
			 "`osaboxctl kill`.",
			 name);
}

static int
await_reply(int fd, const char *name, struct message *message, struct session_answer *answer)
{
	int status = channel_receive(fd, &session_replies, message, answer, CLOCK_NEVER);

	if (status < 0)
		return explain_silence(name, status);
	return message->type == REPLY_REFUSED ? error_set(answer->code, "%s", answer->text) : 0;
}

static int
await_done(int fd, const char *name, json_t **reply, struct buffer *data)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct session_answer answer = { .text = "" };

	TRY(await_reply(fd, name, &message, &answer));
	if (data && buffer_add(data, answer.data.bytes, answer.data.length) < 0)
		return error_set(-EMSGSIZE, "the session's reply is too long.");
	if (reply)
		*reply = must(json_loads(answer.text, JSON_ALLOW_NUL, NULL));
	return 0;
}

int
session_ask(const char *name, enum session_ask type, const struct session_question *question,
	    int interrupt, json_t **reply, struct buffer *data)
{
	AUTO_CLOSE int fd = call_session(name);
	struct pollfd waits[] = { { fd, POLLIN, 0 }, { interrupt, POLLIN, 0 } };

	TRY(fd);
	TRY(send_question(fd, type, question));
	TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1));
	if (!waits[0].revents)
		return error_set(-EINTR, "the wait for the session was interrupted.");
	return await_done(fd, name, reply, data);
}

/* Forked twice, so that it is nobody's child and leads no session that a terminal could claim. */
static _Noreturn void
become_session(const struct session_spec *spec, int directory, int starter)
{
	int fds[] = { -1, -1, -1 };

	if (setsid() < 0 || fork() != 0)
		_exit(0);
	fd_arrange(fds, NULL, COUNT_OF(fds));
	fd_close_others((int[]){ directory, starter }, 2);
	session_serve(spec, directory, starter);
	_exit(0);
}

static int
start_new(const struct session_spec *spec, json_t **reply)
{
	AUTO_CLOSE int directory = place_claim_session(spec->request.session);
	AUTO_CLOSE int ours = -1, theirs = -1;
	pid_t child;
	int status;

	TRY(directory);
	child = channel_pair(&ours, &theirs) < 0 ? -1 : fork();
	if (child < 0)
		return error_set(-errno, "cannot start a process for the session: %m.");
	if (child == 0)
		become_session(spec, directory, theirs);
	fd_close(&theirs);
	fd_close(&directory);
	program_wait(child);
	status = await_done(ours, spec->request.session, reply, NULL);
	if (status < 0) /* it hangs up once its sandbox is down */
		fd_await(ours, POLLRDHUP, CLOCK_NEVER);
	return status;
}

static int
join(const struct session_spec *spec, json_t **reply)
{
	AUTO_CLOSE int fd = call_session(spec->request.session);
	AUTO_BUFFER struct buffer print = { 0 };
	struct session_question question = { 0 };
	struct policy policy = { 0 };
	int status;

	TRY(fd);
	TRY(policy_refresh(spec->policy, spec->system, &policy));
	status = request_fingerprint(&spec->request, &policy, &print);
	policy_free(&policy);
	TRY(status);
	question.data = (struct wire_data){ buffer_bytes(&print), buffer_length(&print) };
	TRY(send_question(fd, ASK_DESCRIBE, &question));
	return await_done(fd, spec->request.session, reply, NULL);
}

/* For a moment as it starts or ends, a session has its name and no socket. */
int
session_start(const struct session_spec *spec, json_t **reply)
{
	struct session_spec kept = *spec;
	int status = 0;

	kept.request.kept = true;
	for (int tries = 0; tries < STARTING_TRIES; tries++) {
		status = join(&kept, reply);
		if (status != -ESRCH)
			return status;
		status = start_new(&kept, reply);
		if (status != -EEXIST)
			return status < 0 ? status : 1;
		usleep(STARTING_PAUSE_US);
	}
	return status;
}

int
session_tie(const char *name)
{
	AUTO_CLOSE int fd = call_session(name);

	TRY(fd);
	TRY(send_question(fd, ASK_TIE, &(struct session_question){ 0 }));
	return fd_take(&fd);
}

/* If the name stays taken, the session is slow to end, or a new one has been started meanwhile. */
int
session_stop(const char *name)
{
	int status, left;

	do {
		status = session_ask(name, ASK_STOP, &(struct session_question){ 0 }, -1, NULL,
				     NULL);
		if (status < 0 && status != -ESRCH)
			return status;
		left = place_forget_session(name);
	} while (left == -EBUSY);
	return left < 0 ? status : 0;
}

json_t *
session_list(void)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings names = place_list_sessions(&arena);
	json_t *list = must(json_array()), *each;

	FOR_EACH_IN(name, names)
		if (session_ask(*name, ASK_DESCRIBE, &(struct session_question){ 0 }, -1, &each,
				NULL) == 0)
			json_array_append_new(list, each);
	return list;
}

static struct session_question
question_for(const struct request *request, const struct inherited *inherited)
{
	struct session_question question = { *request, .inherited = *inherited };

	request_note_caller(&question.request);
	return question;
}

int
session_start_job(const char *name, const struct request *request, bool tty, json_t **reply)
{
	struct session_question question;
	struct inherited inherited;

	inherited_init(&inherited);
	inherited.on_terminal = tty ? (1 << STREAM_COUNT) - 1 : 0;
	question = question_for(request, &inherited);
	question.background = true;
	question.request.caller_has_terminal = tty;
	return session_ask(name, ASK_EXEC, &question, -1, reply, NULL);
}

static int
attached_exec(struct sandbox *sandbox, UNUSED const struct command_plan *command,
	      const struct inherited *inherited)
{
	struct attached *attached = (struct attached *)sandbox;
	struct session_question question = question_for(attached->request, inherited);
	AUTO_MESSAGE struct message message = { 0 };
	struct session_answer answer = { .plan.image_lock = -1 };
	struct run *run = attached->run;

	question.answers = run->answers;
	TRY(send_question(sandbox->fd, ASK_EXEC, &question));
	TRY(await_reply(sandbox->fd, attached->name, &message, &answer));
	while (message.type == REPLY_EVENT) {
		job_hear(&run->job, answer.event);
		message_free(&message);
		TRY(await_reply(sandbox->fd, attached->name, &message, &answer));
	}
	if (message.type != REPLY_STARTED)
		return explain_silence(attached->name, -EPROTO);
	run->plan = answer.plan;
	arena_adopt(&run->plan.arena, &message.arena);
	text_copy(run->job.id, sizeof(run->job.id), answer.text);
	run->job.command.timeout_ms = answer.timeout_ms;
	run->job.command.why = answer.why;
	run->job.command.for_model = answer.for_model;
	sandbox->enforcement.enforced_by = answer.enforced_by;
	sandbox->terminal = fd_take(&message.fds[0]);
	return 0;
}

static enum sandbox_state
attached_step(struct sandbox *sandbox)
{
	struct attached *attached = (struct attached *)sandbox;
	struct session_answer answer = { 0 };
	int status =
		channel_receive(sandbox->fd, &session_replies, &attached->incoming, &answer, 0);
	bool is_event = status == 0 && attached->incoming.type == REPLY_EVENT;

	if (status == -EAGAIN)
		return SANDBOX_RUNNING;
	if (is_event) {
		AUTO_JSON json_t *details = json_loads(answer.text, 0, NULL);

		answer.event.details = details;
		job_hear(&attached->run->job, answer.event);
	}
	sandbox->ending = answer.ending;
	if (status == 0 && !is_event) {
		attached->run->job.news = answer.news;
		attached->run->job.result.marks = answer.marks;
		arena_adopt(&attached->run->job.command.arena, &attached->incoming.arena);
	}
	if (status < 0) {
		explain_silence(attached->name, status);
		ending_fail(&sandbox->ending, EXIT_REFUSED);
	}
	message_free(&attached->incoming);
	return is_event ? SANDBOX_RUNNING : SANDBOX_ENDED;
}

static void
attached_control(struct sandbox *sandbox, enum request_type type, uint32_t value)
{
	send_question(sandbox->fd, ASK_CONTROL,
		      &(struct session_question){ .control = type, .value = value });
}

static void
attached_destroy(struct sandbox *sandbox)
{
	fd_close(&sandbox->fd);
	sandbox_close_fds(sandbox);
	message_free(&((struct attached *)sandbox)->incoming);
	free(sandbox);
}

static void
send_answer(struct run *run, json_t *answer)
{
	AUTO_FREE char *text = must(json_dumps(answer, JSON_COMPACT));

	send_question(run->sandbox->fd, ASK_ANSWER,
		      &(struct session_question){ .data = { text, strlen(text) } });
}

int
session_attach(struct run *run, const char *name, const struct request *request)
{
	static const struct sandbox_methods methods = {
		.exec = attached_exec,
		.step = attached_step,
		.control = attached_control,
		.destroy = attached_destroy,
	};
	int fd = call_session(name);
	struct attached *attached;

	if (fd < 0) {
		job_refuse(&run->job);
		return fd;
	}
	attached = must(calloc(1, sizeof(*attached) + strlen(name) + 1));
	sandbox_init(&attached->sandbox, &methods);
	attached->sandbox.fd = fd;
	attached->run = run;
	attached->request = request;
	memcpy(attached->name, name, strlen(name));
	run->sandbox = &attached->sandbox;
	run->send_answer = send_answer;
	run->job.command.argv = strings_copy(&run->job.command.arena, &request->argv);
	return 0;
}

void
session_keep_output(struct run *run, const int pipes[2])
{
	if (run->sandbox && (pipes[0] >= 0 || pipes[1] >= 0))
		channel_send(run->sandbox->fd, &session_asks, ASK_KEEP_OUTPUT, NULL, pipes);
}
