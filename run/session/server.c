#include "run/session/server.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/places.h"
#include "netproxy/client/client.h"
#include "run/explain.h"
#include "run/registry.h"
#include "run/session/jobs.h"
#include "run/session/place.h"
#include "run/session/publish.h"

#define PEERS_MAX 256
#define LAST_REPLIES_MS 1000
#define JOB_TERMINAL "TERM=xterm" /* a gateway's own says nothing of what its client can show */

struct session {
	const struct session_spec *spec;
	struct request request;
	struct policy policy; /* that gives it its plan */
	struct run run;
	struct jobs jobs;
	struct published published;
	int directory, listener, signals;
	struct peer *peers[PEERS_MAX];
	size_t peer_count;
	const struct peer *tie; /* with whose end the session ends; or NULL */
	bool untied;
	struct clock_text began;
	uint64_t used_at;
	struct arena arena;  /* for the plans of its earlier sandboxes */
	struct marks marks;  /* that its sandbox is known to fit, and its commands obey */
	bool has_no_sandbox; /* the next could not be built */
	bool stopping;
	const char *reason; /* for which it is stopping; NULL if it was told to */
};

static const char *
name_of(const struct session *session)
{
	return session->request.session;
}

/* `fields` is taken over. */
static void
log_change(struct session *session, const char *change, json_t *fields)
{
	AUTO_JSON json_t *line = audit_describe(&session->run.plan, &session->run.job.command);

	json_object_del(line, "argv");
	json_object_del(line, "argv_truncated");
	json_object_set_new(line, "change", json_string(change));
	json_object_set_new(line, "level", json_from_text(session->run.plan.origin.level));
	json_object_update_new(line, fields);
	audit_append(&session->run.audit, "session", line);
}

static void
stop(struct session *session, const char *reason)
{
	if (session->stopping)
		return;
	session->stopping = true;
	session->reason = reason;
	run_control(&session->run, REQUEST_CANCEL, 0);
}

/* Of the session's request, under that policy and with those marks, which may be NULL. */
static int
fingerprint(const struct session *session, const struct policy *policy, const struct marks *marks,
	    struct buffer *print)
{
	struct request request = session->request;

	if (marks)
		request.marks = *marks;
	return request_fingerprint(&request, policy, print);
}

/* A client knows no marks, and what it asks for is compared without any. */
static bool
fits(const struct session *session, const struct marks *marks, const struct wire_data *other)
{
	AUTO_BUFFER struct buffer own = { 0 };

	return fingerprint(session, &session->policy, marks, &own) == 0 &&
	       buffer_length(&own) == other->length &&
	       memcmp(buffer_bytes(&own), other->bytes, other->length) == 0;
}

/*
 * Both plans are made now. The work directory changes while the session lives, and its plan with
 * it, and that is no reason to refuse.
 */
static int
check_policy(struct session *session)
{
	AUTO_BUFFER struct buffer print = { 0 };
	const struct marks *marks = &session->marks;
	struct policy now;
	int status;

	if (policy_is_current(session->spec->policy, session->spec->system, &session->policy))
		return 0;
	now = (struct policy){ 0 };
	TRY(policy_refresh(session->spec->policy, session->spec->system, &now));
	status = fingerprint(session, &now, marks, &print);
	if (status < 0 ||
	    !fits(session, marks,
		  &(struct wire_data){ buffer_bytes(&print), buffer_length(&print) })) {
		policy_free(&now);
		return error_set(
			-EPERM,
			"the policy has changed, and would no longer give the session %s its "
			"sandbox. Stop the session, and start it again.",
			name_of(session));
	}
	policy_free(&session->policy);
	session->policy = now;
	return 0;
}

static json_t *
describe(const struct session *session)
{
	const struct run *run = &session->run;
	json_t *object = explain_json(&run->job, &run->sandbox->enforcement);
	uint64_t idle = run->plan.idle_ms;

	json_object_update_new(
		object, json_pack("{ss ss ss so sI so so}", "session", name_of(session), "id",
				  run->job.id, "started", session->began.text, "idle_ms",
				  idle == LIMIT_NONE ? json_null() : json_integer((json_int_t)idle),
				  "jobs", (json_int_t)jobs_running(&session->jobs, false),
				  "published", published_describe(&session->published), "no_cgroup",
				  json_from_text(run->sandbox->enforcement.no_cgroup[0]
							 ? run->sandbox->enforcement.no_cgroup
							 : NULL)));
	json_object_set_new(object, "publish", json_from_strings(&run->plan.publish));
	return object;
}

static void
hear_proxy(void *context, const struct event *event)
{
	struct session *session = context;
	bool is_proxys = event->kind == EVENT_REQUEST || event->kind == EVENT_APPROVAL ||
			 event->kind == EVENT_CALL || event->kind == EVENT_WAITING;

	if (is_proxys && !jobs_hear(&session->jobs, event))
		run_refuse_question(&session->run, event);
}

static void
init_run(struct session *session)
{
	run_init(&session->run, (struct event_listener){ hear_proxy, session });
	session->run.answers = true;
}

/*
 * The sandbox's one command is init's own loop, and that command's input is our channel to it.
 * `status` is that of reading the policy, since a failure of that is logged too.
 */
static int
build_sandbox(struct session *session, int status)
{
	struct sandbox_options options = SANDBOX_DEFAULTS;
	struct run *run = &session->run;
	struct inherited inherited;

	if (status < 0)
		job_refuse(&run->job);
	else
		status = run_decide(run, &session->request, &session->policy);
	TRY(run_open_log(run));
	TRY(status);
	options.via = session->spec->via;
	TRY(run_create(run, options, NULL));
	run->job.command.timeout_ms = LIMIT_NONE;
	inherited_init(&inherited);
	status = channel_pair(&session->jobs.init, &inherited.streams[STDIN_FILENO]);
	if (status < 0)
		return error_set(status, "cannot make a channel to the sandbox: %m.");
	status = run_exec(run, &inherited);
	fd_close(&inherited.streams[STDIN_FILENO]);
	session->marks = marks_copy(&session->arena, &run->plan.marks);
	return status;
}

/* Ends every job, and leaves a run that has only its id. Returns the plan that it had. */
static struct sandbox_plan *
take_down(struct session *session)
{
	struct sandbox_plan *old = arena_alloc(&session->arena, sizeof(*old));
	struct run *run = &session->run;
	char id[sizeof(run->job.id)];

	run_control(run, REQUEST_CANCEL, 0);
	while (run_poll(run, NULL, 0, CLOCK_NEVER))
		;
	jobs_end_all(&session->jobs, &run->sandbox->ending);
	if (run->proxy && proxy_client_finish(run->proxy) < 0) {
		jobs_say_later(&session->jobs, "The proxy had failed:");
		jobs_say_later(&session->jobs, error_text());
	}
	audit_close(&run->audit);
	run_destroy(run);
	*old = run->plan;
	arena_adopt(&session->arena, &old->arena);
	jobs_leave_sandbox(&session->jobs, old);
	memcpy(id, run->job.id, sizeof(id));
	job_free(&run->job);
	init_run(session);
	memcpy(run->job.id, id, sizeof(id));
	return old;
}

static void
tell_of_rebuilding(struct session *session, const char *purpose)
{
	struct run *run = &session->run;
	struct arena *arena = &run->job.command.arena;

	FOR_EACH_IN(warning, run->plan.origin.warnings)
		guard_add_news(arena, &run->job.news, "%s", *warning);
	guard_add_news(
		arena, &run->job.news,
		"The sandbox was rebuilt %s: its earlier jobs have ended, and /tmp is empty.",
		purpose);
	if (*session->jobs.unsaid) /* which comes last, in case there is no room for all */
		guard_add_news(arena, &run->job.news, "%s", session->jobs.unsaid);
	*session->jobs.unsaid = '\0';
	jobs_say_later(&session->jobs, TAKE(run->job.news.message));
	log_change(session, "rebuilt",
		   json_pack("{so}", "sources", json_from_sources(&run->plan.marks)));
}

/* The marks stay locked meanwhile, and the old plan keeps a home that the new one may want. */
static int
rebuild(struct session *session, const char *purpose)
{
	AUTO_CLOSE int lock = fcntl(session->run.marks.fd, F_DUPFD_CLOEXEC, 0);
	struct sandbox_plan *old = take_down(session);
	struct run *run = &session->run;
	int status = build_sandbox(session, 0);

	if (status < 0)
		job_refuse(&run->job);
	request_release(old);
	if (status < 0) {
		session->stopping = session->has_no_sandbox = true;
		session->reason =
			arena_printf(&session->arena, "its sandbox could not be rebuilt %s: %s",
				     purpose, run->job.result.message);
		return error_set(status, "the session %s has ended: %s", name_of(session),
				 session->reason);
	}
	published_narrow(&session->published, &run->plan);
	registry_set_published(run->registry, published_describe(&session->published));
	tell_of_rebuilding(session, purpose);
	return 0;
}

/*
 * Before each command: checks that the policy still gives the session its sandbox, and builds that
 * again if its proxy has failed, or if new marks give it other walls.
 */
static int
obey_policy(struct session *session)
{
	AUTO_BUFFER struct buffer print = { 0 };
	struct marks_file *file = &session->run.marks;

	if (session->stopping) /* its walls are no longer kept up to date */
		return error_set(-EBUSY, "the session %s is ending. Start it again.",
				 name_of(session));
	TRY(check_policy(session));
	if (proxy_client_has_failed(session->run.proxy))
		return rebuild(session, "for a new proxy");
	if (file->fd < 0)
		return 0;
	TRY(marks_refresh(file));
	if (file->marks.count == session->marks.count)
		return 0;
	TRY(fingerprint(session, &session->policy, &file->marks, &print));
	if (!fits(session, &session->marks,
		  &(struct wire_data){ buffer_bytes(&print), buffer_length(&print) }))
		return rebuild(session, "with the narrower walls of a source");
	session->marks = marks_copy(&session->arena, &file->marks);
	return 0;
}

/* Only a new sandbox can cover a file. If there can be none, the old one stays. */
static int
hide_new_files(struct session *session)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_BUFFER struct buffer print = { 0 };
	const char *path = NULL;

	TRY(exposed_find_new(&arena, &session->jobs.exposed, &session->run.plan, &path));
	if (!path)
		return 0;
	TRY(fingerprint(session, &session->policy, &session->marks, &print));
	return rebuild(session, arena_printf(&arena, "to hide %s", path));
}

/* A job in the background may run without end, so no ceiling binds the timeout that it is given. */
static int
decide(void *context, const struct session_question *question, struct command_plan *command)
{
	struct session *session = context;
	const struct request *asked = &question->request;
	const char *timeout = asked->limits[LIMIT_TIMEOUT];
	struct request request = session->request;
	AUTO_ARENA struct arena arena = { 0 };

	command->argv = strings_copy(&command->arena, &asked->argv);
	if (command->argv.count == 0)
		return error_set(-EINVAL, "no command given.");
	TRY(obey_policy(session));
	TRY(hide_new_files(session));
	/* With no sandbox, nothing is mounted at the tool's path. */
	if (session->run.plan.rung == 0 && same(command->argv.items[0], PLAN_FILE_TOOL))
		command->argv.items[0] = (char *)place_program(&command->arena, "osabox-file");
	request.env = (struct strings){ 0 };
	if (question->background && question->inherited.on_terminal)
		strings_add(&arena, &request.env, JOB_TERMINAL);
	FOR_EACH_IN(entry, session->request.env)
		*ARENA_APPEND(&arena, request.env) = *entry;
	FOR_EACH_IN(entry, asked->env)
		*ARENA_APPEND(&arena, request.env) = *entry;
	request.passed = strings_copy(&arena, &session->request.passed);
	FOR_EACH_IN(name, asked->passed)
		*ARENA_APPEND(&arena, request.passed) = *name;
	request.marks = session->marks;
	request.chdir = asked->chdir ? asked->chdir : request.chdir;
	request.caller_environment = asked->caller_environment;
	request.caller_has_terminal = asked->caller_has_terminal;
	command->why = request.why || asked->why;
	command->for_model = request.for_model || asked->for_model;
	if (timeout && !question->background)
		request.limits[LIMIT_TIMEOUT] = timeout;
	TRY(request_command(&request, &session->policy, &session->run.plan, command));
	if (!question->background)
		return 0;
	command->timeout_ms = LIMIT_NONE;
	if (timeout && policy_parse_limit(LIMIT_TIMEOUT, timeout, &command->timeout_ms) < 0)
		return error_set(-EINVAL, "--timeout: %s", error_text());
	return 0;
}

/* Each handler replies, or returns the error with which to refuse. */

static int
serve_describe(struct session *session, struct peer *peer, struct session_question *question)
{
	if (question->data.length > 0) {
		TRY(check_policy(session));
		if (!fits(session, NULL, &question->data))
			return error_set(
				-EEXIST,
				"the session %s is there already, with another sandbox. Stop "
				"it first, or choose another name.",
				name_of(session));
		session->used_at = clock_now_ms();
	}
	peer_finish(peer, describe(session), NULL);
	return 0;
}

static int
serve_exec(struct session *session, struct peer *peer, struct session_question *question)
{
	if (jobs_has_own(&session->jobs, peer))
		return error_set(-EPROTO, "a connection to a session carries one command.");
	memcpy(question->inherited.streams, peer->incoming.fds,
	       sizeof(question->inherited.streams));
	run_control(&session->run, REQUEST_WAKE, 0);
	jobs_exec(&session->jobs, peer, question, decide, session);
	return 0;
}

static int
serve_control(struct session *session, struct peer *peer, struct session_question *question)
{
	jobs_control_own(&session->jobs, peer, question->control, question->value);
	return 0;
}

static int
serve_answer(struct session *session, struct peer *peer, struct session_question *question)
{
	AUTO_JSON json_t *answer = json_loadb(question->data.bytes, question->data.length, 0, NULL);

	if (answer && peer->answers && session->run.plan.listen)
		run_answer(&session->run, answer);
	return 0;
}

static int
serve_keep_output(struct session *session, struct peer *peer,
		  UNUSED struct session_question *question)
{
	jobs_keep_output(&session->jobs, peer, peer->incoming.fds);
	return 0;
}

static int
serve_jobs(struct session *session, struct peer *peer, UNUSED struct session_question *question)
{
	peer_finish(peer, json_pack("{so}", "jobs", jobs_describe(&session->jobs)), NULL);
	return 0;
}

static int
serve_read(UNUSED struct session *session, struct peer *peer, struct session_question *question)
{
	free(peer->reading);
	peer->reading = must(strdup(question->job));
	peer->after = question->after;
	peer->read_until = clock_deadline(question->wait_ms);
	return 0;
}

static int
serve_unread(struct session *session, struct peer *peer, struct session_question *question)
{
	TRY(jobs_unread(&session->jobs, question));
	peer_finish(peer, json_object(), NULL);
	return 0;
}

static int
serve_write(struct session *session, struct peer *peer, struct session_question *question)
{
	TRY(obey_policy(session)); /* what is typed into a shell is a command too */
	run_control(&session->run, REQUEST_WAKE, 0);
	TRY(jobs_write(&session->jobs, question));
	peer_finish(peer, json_object(), NULL);
	return 0;
}

static int
serve_control_job(struct session *session, struct peer *peer, struct session_question *question)
{
	TRY(jobs_control(&session->jobs, question));
	peer_finish(peer, json_object(), NULL);
	return 0;
}

static int
serve_publish(struct session *session, struct peer *peer, struct session_question *question)
{
	int host_port;

	TRY(obey_policy(session));
	TRY(host_port = published_add(&session->published, &session->run.plan, question->port,
				      question->host_port));
	registry_set_published(session->run.registry, published_describe(&session->published));
	log_change(session, "published",
		   json_pack("{si si}", "port", question->port, "host_port", host_port));
	peer_finish(peer, json_pack("{si}", "host_port", host_port), NULL);
	return 0;
}

static int
serve_stop(struct session *session, struct peer *peer, UNUSED struct session_question *question)
{
	stop(session, NULL);
	peer_finish(peer, json_object(), NULL);
	return 0;
}

static int
serve_tie(struct session *session, struct peer *peer, UNUSED struct session_question *question)
{
	session->tie = peer;
	return 0;
}

/* Whether the gateway at that socket would have built this sandbox. */
static bool
fits_socket(const struct session *session, const char *socket)
{
	AUTO_BUFFER struct buffer print = { 0 };
	struct request request = session->request;

	if (request.socket && same(request.socket, socket))
		return true;
	request.socket = socket;
	return request_fingerprint(&request, &session->policy, &print) == 0 &&
	       fits(session, NULL,
		    &(struct wire_data){ buffer_bytes(&print), buffer_length(&print) });
}

/* A gateway gets no more through a session than its own trust map would give it. */
static int
serve_admit(struct session *session, UNUSED struct peer *peer, struct session_question *question)
{
	if (session->request.agent && same(session->policy.path, question->policy) &&
	    fits_socket(session, question->socket))
		return 0;
	return error_set(-EPERM,
			 "the session %s is out of this socket's reach: it was started with no "
			 "agent, under another policy, or with the socket in view. Choose another "
			 "name, or ask a human to stop it.",
			 name_of(session));
}

static const struct {
	int (*serve)(struct session *session, struct peer *peer, struct session_question *question);
	bool is_use; /* it keeps the session from being idle */
} handlers[ASK_COUNT] = {
	[ASK_DESCRIBE] = { serve_describe },
	[ASK_EXEC] = { serve_exec, true },
	[ASK_CONTROL] = { serve_control },
	[ASK_ANSWER] = { serve_answer },
	[ASK_KEEP_OUTPUT] = { serve_keep_output },
	[ASK_JOBS] = { serve_jobs },
	[ASK_READ] = { serve_read, true },
	[ASK_UNREAD] = { serve_unread },
	[ASK_WRITE] = { serve_write, true },
	[ASK_CONTROL_JOB] = { serve_control_job },
	[ASK_PUBLISH] = { serve_publish, true },
	[ASK_STOP] = { serve_stop },
	[ASK_ADMIT] = { serve_admit },
	[ASK_TIE] = { serve_tie },
};

/* Returns false if the client has gone, or makes no sense. */
static bool
hear_peer(struct session *session, struct peer *peer)
{
	struct session_question question = { 0 };
	int status = channel_receive(peer->fd, &session_asks, &peer->incoming, &question, 0);

	if (status == -EAGAIN)
		return true;
	if (status == 0 && !peer->done) {
		int refusal = handlers[peer->incoming.type].serve(session, peer, &question);

		if (refusal < 0)
			peer_refuse(peer, refusal);
		if (handlers[peer->incoming.type].is_use)
			session->used_at = clock_now_ms();
	}
	message_free(&peer->incoming);
	return status == 0;
}

/* A client is served at once, since its request has nearly always come with its connection. */
static void
accept_peer(struct session *session)
{
	AUTO_CLOSE int fd = accept4(session->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0 || !peer_is_ours(fd))
		return;
	session->peers[session->peer_count++] = peer_open(fd_take(&fd));
	hear_peer(session, session->peers[session->peer_count - 1]);
}

static void
step_peers(struct session *session, const struct waits *waits)
{
	for (size_t i = session->peer_count; i-- > 0 && !session->has_no_sandbox;) {
		struct peer *peer = session->peers[i];
		bool there = !waits_ready(waits, peer->fd) || hear_peer(session, peer);

		if (there && peer->reading && !peer->done)
			jobs_read(&session->jobs, peer);
		if (there && peer_flush(peer))
			continue;
		if (peer == session->tie) {
			session->untied = true;
			stop(session, "the program that started it has ended.");
		}
		jobs_detach(&session->jobs, peer);
		peer_free(peer);
		session->peers[i] = session->peers[--session->peer_count];
	}
}

/* Returns when a read has waited for long enough. */
static uint64_t
wait_for_peers(const struct session *session, struct waits *waits)
{
	uint64_t wake_at = CLOCK_NEVER;

	for (size_t i = 0; i < session->peer_count; i++) {
		const struct peer *peer = session->peers[i];

		waits_add(waits, peer->fd, true, buffer_length(&peer->unsent) > 0);
		if (peer->reading && !peer->done)
			wake_at = MIN(wake_at, peer->read_until);
	}
	return wake_at;
}

static bool
is_in_use(const struct session *session)
{
	for (size_t i = 0; i < session->peer_count; i++)
		if (session->peers[i]->reading)
			return true;
	return jobs_running(&session->jobs, true) > 0;
}

static uint64_t
idle_at(const struct session *session)
{
	uint64_t idle = session->run.plan.idle_ms;

	return idle == LIMIT_NONE || session->stopping || is_in_use(session)
		       ? CLOCK_NEVER
		       : session->used_at + idle;
}

/* Returns false once the sandbox has ended. */
static bool
turn(struct session *session)
{
	AUTO_WAITS struct waits waits = { 0 };
	uint64_t jobs_at = jobs_wait(&session->jobs, &waits);
	uint64_t reads_at = wait_for_peers(session, &waits), ends_at = idle_at(session);
	bool used = is_in_use(session);

	waits_add(&waits, session->listener, !session->stopping && session->peer_count < PEERS_MAX,
		  false);
	waits_add(&waits, session->signals, !session->stopping, false);
	published_wait(&session->published, &waits, session->jobs.init);
	if (!run_poll(&session->run, waits.items, waits.count,
		      MIN(MIN(jobs_at, reads_at), ends_at)))
		return false;
	if (published_step(&session->published, &waits, session->jobs.init) || used)
		session->used_at = clock_now_ms();
	jobs_step(&session->jobs, &waits);
	if (waits_ready(&waits, session->listener))
		accept_peer(session);
	step_peers(session, &waits);
	if (session->has_no_sandbox)
		return false;
	if (session->jobs.init_is_stuck)
		stop(session, "a job could not be ended, except with the whole sandbox.");
	if (waits_ready(&waits, session->signals))
		stop(session, "its process was told to end.");
	if (clock_now_ms() >= idle_at(session))
		stop(session,
		     arena_printf(&session->run.job.command.arena,
				  "it was idle for %s. --idle, or `idle` in its level, sets that.",
				  units_duration(session->run.plan.idle_ms).text));
	return true;
}

static int
catch_signals(struct session *session)
{
	sigset_t set;

	for (int number = 1; number < SIGSYS; number++)
		signal(number, number == SIGPIPE || number == SIGXFSZ ? SIG_IGN : SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_SETMASK, &set, NULL);
	session->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return session->signals < 0 ? error_set(-errno, "cannot catch signals: %m.") : 0;
}

static int
build(struct session *session)
{
	const struct session_spec *spec = session->spec;

	/* The jobs, clients and connections that are allowed need more than the usual 1,024. */
	fd_raise_limit();
	TRY(catch_signals(session));
	TRY(session->listener = place_listen_in(session->directory));
	return build_sandbox(session, policy_refresh(spec->policy, spec->system, &session->policy));
}

static const char *
find_reason(struct session *session)
{
	const struct result *result = &session->run.job.result;

	if (session->stopping)
		return session->reason;
	if (result->outcome == OUTCOME_CANCELLED)
		return "`osaboxctl kill` ended it.";
	return result->message[0] ? result->message : "its init was killed.";
}

static void
send_last_replies(struct session *session)
{
	uint64_t deadline = clock_deadline(LAST_REPLIES_MS);

	while (session->peer_count > 0) {
		struct peer *peer = session->peers[--session->peer_count];

		if (peer->reading && !peer->done)
			jobs_read(&session->jobs, peer);
		peer->done = true;
		while (peer_flush(peer) && fd_await(peer->fd, POLLOUT, deadline))
			;
		jobs_detach(&session->jobs, peer);
		peer_free(peer);
	}
}

/* Whoever finds the socket closed finds the reason too. */
static void
end(struct session *session)
{
	const char *reason = find_reason(session);

	published_close(&session->published);
	if (!session->has_no_sandbox)
		jobs_end_all(&session->jobs, &session->run.sandbox->ending);
	log_change(session, "ended", json_pack("{so}", "message", json_from_text(reason)));
	audit_close(&session->run.audit);
	reason = reason ? reason : "it was stopped.";
	place_leave_session(session->directory, name_of(session), session->untied ? NULL : reason);
	fd_close(&session->listener);
	send_last_replies(session);
}

void
session_serve(const struct session_spec *spec, int directory, int starter)
{
	static struct session session;
	struct peer *first = peer_open(starter);
	struct run *run = &session.run;
	int status;

	session.spec = spec;
	session.request = spec->request;
	session.directory = directory;
	session.listener = session.jobs.init = -1;
	session.jobs.run = run;
	session.began = clock_timestamp();
	init_run(&session);
	status = build(&session);
	if (status < 0) {
		job_refuse(&run->job);
		run_finish(run);
		place_leave_session(directory, name_of(&session), NULL);
		peer_refuse(first, error_set(status, "%s", run->job.result.message));
	} else {
		if (run->job.news.message)
			jobs_say_later(&session.jobs, TAKE(run->job.news.message));
		log_change(&session, "started", json_object());
		peer_finish(first, describe(&session), NULL);
		session.peers[session.peer_count++] = TAKE(first);
		session.used_at = clock_now_ms();
		while (turn(&session))
			;
		end(&session);
		run_finish(run);
	}
	jobs_free(&session.jobs);
	run_free(run);
	arena_free(&session.arena);
	policy_free(&session.policy);
	if (first)
		peer_free(first);
}
