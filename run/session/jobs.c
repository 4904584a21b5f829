#include "run/session/jobs.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "run/session/checker.h"
#include "run/session/job_io.h"

#define QUICK_MS 10        /* the watch has not looked at a command that is shorter */
#define INIT_WAIT_MS 10000 /* for it to end a job */
#define INIT_BUSY_MS 1000  /* for it to catch up with a burst of connections */
#define LEFTOVER_MS 20 /* for the reaper to hang up, as it does if the command has left nothing */

/* Only a job with a guard passes through the first and the last two before it has `ended`. */
enum phase {
	PHASE_SNAPSHOT,
	PHASE_RUNNING,
	PHASE_EXITED,
	PHASE_CHECK,
};

struct session_job {
	struct job job;
	uint32_t number;
	int channel; /* -1 once no process of it is left */
	struct message incoming;
	struct peer *peer; /* that waits for its start or, in the foreground, for its end */
	bool background, started, ended;
	bool collected;       /* a read of what is unread has given all of it, and the result */
	enum end_cause cause; /* for which we have had it ended */
	uint64_t began_at, deadline;
	uint64_t ended_at; /* of its command, and then of its last process */
	struct clock_text began;

	enum phase phase;
	struct checker checker;
	struct inherited inherited; /* during the snapshot, with copies of the streams */
	struct ending ending;       /* until the check is done */
	bool left_processes;        /* when that check was begun */

	struct job_io io;
};

static void
log_job(struct jobs *jobs, struct job *job)
{
	run_note_marks(jobs->run, job);
	job_add_advice(job);
	if (audit_run(&jobs->run->audit, job->plan, &job->command, &job->result) < 0)
		result_say(&job->result, "%s", error_text());
}

static void
refuse(struct jobs *jobs, struct session_job *job, int code)
{
	job->ended = true;
	job_refuse(&job->job);
	if (job->peer)
		peer_refuse(TAKE(job->peer), code);
	log_job(jobs, &job->job);
}

static bool
only_reads(const struct command_plan *command)
{
	return command->argv.count > 1 && same(command->argv.items[0], PLAN_FILE_TOOL) &&
	       same(command->argv.items[1], "read");
}

/* The log has its line before the client hears of the end. */
static void
conclude(struct jobs *jobs, struct session_job *job)
{
	job_io_drain(&job->io);
	job_end(&job->job, &job->ending);
	job_read_output(&job->job, buffer_bytes(&job->io.output), buffer_length(&job->io.output));
	exposed_note(&jobs->exposed, &jobs->run->plan);
	job->ended = true;
	job->ended_at = clock_now_ms();
	if (*jobs->unsaid &&
	    !only_reads(&job->job.command)) { /* whose caller wants only the file */
		guard_add_news(&job->job.command.arena, &job->job.news, "%s", jobs->unsaid);
		*jobs->unsaid = '\0';
	}
	log_job(jobs, &job->job);
	if (job->peer)
		peer_send(job->peer, REPLY_ENDED,
			  &(struct session_answer){ .ending = job->ending,
						    .news = job->job.news,
						    .marks = job->job.result.marks });
}

static void
end(struct jobs *jobs, struct session_job *job, struct ending ending)
{
	job->ending = ending;
	job->ending.wall_ms = clock_now_ms() - job->began_at;
	job->phase = PHASE_EXITED;
	job->deadline = clock_deadline(LEFTOVER_MS);
	if (!job->checker.guard.plan)
		conclude(jobs, job);
}

/* The limits bind the whole sandbox. A command that ends just after one was met is told of it. */
static void
add_causes(struct jobs *jobs, const struct session_job *job, struct ending *ending)
{
	bool killed = ending->status == SIGKILL ||
		      ending->status == W_EXITCODE(EXIT_SIGNALED + SIGKILL, 0);

	if (ending->status != 0 || clock_now_ms() >= job->began_at + QUICK_MS)
		ending->reached |= run_take_reached(jobs->run);
	if (ending->cause == END_CANCELLED)
		ending->cause = job->cause;
	if (ending->cause == END_BY_ITSELF && killed && (ending->reached & LIMIT_BIT(LIMIT_MEMORY)))
		ending->cause = END_MEMORY;
}

static void
tell_started(struct session_job *job)
{
	const struct session_answer answer = { .text = job->job.id,
					       .plan = *job->job.plan,
					       .enforced_by = job->job.result.enforced_by,
					       .timeout_ms = job->job.command.timeout_ms,
					       .why = job->job.command.why,
					       .for_model = job->job.command.for_model };

	job->started = true;
	fcntl(job->io.terminal, F_SETFL, O_NONBLOCK);
	if (job->peer && job->background)
		peer_finish(TAKE(job->peer), json_pack("{ss}", "job", job->job.id), NULL);
	else if (job->peer)
		channel_send(job->peer->fd, &session_replies, REPLY_STARTED, &answer,
			     &job->io.terminal);
}

static void
take_report(struct jobs *jobs, struct session_job *job, struct report_fields *report)
{
	struct message *message = &job->incoming;

	if (message->type == REPORT_REFUSED && !job->started) {
		refuse(jobs, job, error_set(report->code, "%s", report->ending.text));
		return;
	}
	if (message->type == REPORT_STARTED && job->io.terminal < 0)
		job->io.terminal = fd_take(&message->fds[0]);
	if (!job->started)
		tell_started(job);
	if (message->type == REPORT_STOPPED)
		job_hear(&job->job, (struct event){ .kind = EVENT_STOPPED });
	if (message->type == REPORT_ENDED) {
		add_causes(jobs, job, &report->ending);
		end(jobs, job, report->ending);
	}
}

/* If the channel ends before the job has, so has the sandbox, and jobs_end_all() is to come. */
static void
hear_reaper(struct jobs *jobs, struct session_job *job)
{
	struct report_fields report = { 0 };
	int status = channel_receive(job->channel, &launcher_reports, &job->incoming, &report, 0);

	if (status == -EAGAIN)
		return;
	if (status < 0) {
		fd_close(&job->channel);
		job->ended_at = clock_now_ms();
	} else if (!job->ended && job->phase == PHASE_RUNNING) {
		take_report(jobs, job, &report);
	}
	message_free(&job->incoming);
}

static void
stop(struct jobs *jobs, struct session_job *job, enum end_cause cause)
{
	if (job->cause == END_BY_ITSELF && job->phase == PHASE_RUNNING) {
		job->cause = cause;
		job->deadline = clock_deadline(INIT_WAIT_MS);
	}
	request_control(jobs->init, REQUEST_END_JOB, job->number);
}

static void
control(struct jobs *jobs, struct session_job *job, enum request_type type, uint32_t value)
{
	if (job->phase == PHASE_SNAPSHOT && type == REQUEST_CANCEL)
		job->cause = END_CANCELLED;
	if (job->channel < 0)
		return;
	if (type == REQUEST_CANCEL)
		stop(jobs, job, END_CANCELLED);
	else if (fd_await(job->channel, POLLOUT, 0))
		request_control(job->channel, type, value);
}

static void
pass_event(void *context, const struct event *event)
{
	struct session_job *job = context;
	AUTO_FREE char *details = NULL;

	/* The client finds these two for itself. */
	if (!job->peer || job->background || event->kind == EVENT_DENIAL ||
	    event->kind == EVENT_LIMIT)
		return;
	details = json_dumps(event->details, JSON_COMPACT);
	peer_send(job->peer, REPLY_EVENT,
		  &(struct session_answer){ .text = details ? details : "", .event = *event });
}

/* The session keeps the time, since a command can stop or starve its reaper. */
static int
start(struct jobs *jobs, struct session_job *job, struct inherited inherited)
{
	struct command_plan command = job->job.command;
	int made[4] = { -1, -1, -1, -1 };
	int status = channel_pair(&job->channel, &made[3]);

	job->phase = PHASE_RUNNING;
	job->began_at = clock_now_ms();
	if (status == 0 && job->background)
		status = job_io_open(&job->io, &inherited, made);
	if (status == 0 && job->job.plan->engine == PLAN_ENGINE_GVISOR)
		status = job_io_relay_terminal(&job->io, &inherited, &made[2]);
	if (job->job.plan->engine == PLAN_ENGINE_GVISOR) /* where init tags each job with it */
		inherited.rlimits[RLIMIT_RSS] = (struct rlimit){ RLIM_INFINITY, RLIM_INFINITY };
	fd_await(jobs->init, POLLOUT, clock_deadline(INIT_BUSY_MS));
	if (status == 0)
		status = request_with_fd(jobs->init, REQUEST_START_JOB, job->number, made[3]);
	if (status < 0)
		error_record(status, "cannot start a job in the session: %m.");
	fd_close(&made[3]);
	job->deadline = clock_deadline(command.timeout_ms);
	command.timeout_ms = LIMIT_NONE;
	if (status == 0)
		status = request_exec(job->channel, &command, &inherited);
	if (status < 0)
		fd_close(&job->channel);
	FOR_EACH(fd, made)
		fd_close(fd);
	return status;
}

static int
snapshot_or_start(struct jobs *jobs, struct session_job *job, const struct inherited *inherited)
{
	struct guard *guard = &job->checker.guard;

	if (!guard_is_needed(job->job.plan) || only_reads(&job->job.command))
		return start(jobs, job, *inherited);
	job->inherited = *inherited;
	FOR_EACH(stream, job->inherited.streams)
		*stream = fcntl(*stream, F_DUPFD_CLOEXEC, 0);
	guard_init(guard, job->job.plan, &job->job.command, job->job.id);
	guard->instance = jobs->run->job.id;
	guard->background = job->background;
	return checker_begin(&job->checker);
}

static void
start_after_snapshot(struct jobs *jobs, struct session_job *job, int status)
{
	if (status == 0 && job->cause == END_CANCELLED)
		status = error_set(-ECANCELED, "the command was cancelled before it had started.");
	if (status == 0)
		status = start(jobs, job, job->inherited);
	FOR_EACH(stream, job->inherited.streams)
		fd_close(stream);
	job->phase = PHASE_RUNNING;
	if (status < 0)
		refuse(jobs, job, status);
}

void
jobs_say_later(struct jobs *jobs, const char *news)
{
	size_t length = strlen(jobs->unsaid);

	snprintf(jobs->unsaid + length, sizeof(jobs->unsaid) - length, "%s%s", length ? " " : "",
		 news);
}

/* Once a job has ended, its news has nobody to go to but the caller of the next. */
static void
end_check(struct jobs *jobs, struct session_job *job, int status)
{
	struct guard_news *news = &job->job.news;

	if (status < 0)
		guard_add_failure(&job->job.command.arena, news);
	if (!job->left_processes)
		guard_free(&job->checker.guard);
	if (!job->ended)
		conclude(jobs, job);
	else if (news->message)
		jobs_say_later(jobs, news->message);
}

static void
begin_check(struct jobs *jobs, struct session_job *job)
{
	enum guard_end how = job->started ? GUARD_ENDED : GUARD_NOT_STARTED;
	int status;

	if (job->ended)
		job->job.news = (struct guard_news){ 0 };
	job->phase = PHASE_CHECK;
	job->left_processes = job->channel >= 0;
	status = checker_check(&job->checker, job->left_processes ? GUARD_LEFT_PROCESSES : how);
	if (status < 0)
		end_check(jobs, job, status);
}

static void
hear_checker(struct jobs *jobs, struct session_job *job)
{
	const char *progress = NULL;
	int status =
		checker_hear(&job->checker, &job->job.command.arena, &job->job.news, &progress);

	if (progress)
		job_hear(&job->job, (struct event){ EVENT_PROGRESS, .progress = progress });
	if (status > 0)
		return;
	if (job->phase == PHASE_SNAPSHOT)
		start_after_snapshot(jobs, job, status);
	else
		end_check(jobs, job, status);
}

/* A command's changes are checked as it ends, and again once all that it has left have. */
static void
step_guard(struct jobs *jobs, struct session_job *job, bool has_told)
{
	if (has_told)
		hear_checker(jobs, job);
	if (!job->checker.guard.plan || job->checker.fd >= 0)
		return;
	if (job->ended ? job->channel < 0
		       : job->phase == PHASE_EXITED &&
				 (job->channel < 0 || clock_now_ms() >= job->deadline))
		begin_check(jobs, job);
}

static void
free_job(struct session_job *job)
{
	checker_free(&job->checker);
	FOR_EACH(stream, job->inherited.streams)
		fd_close(stream);
	fd_close(&job->channel);
	message_free(&job->incoming);
	job_io_free(&job->io);
	job_free(&job->job);
	free(job);
}

static bool
is_over(const struct session_job *job)
{
	return job->ended && job->channel < 0 && !job->peer && !job->checker.guard.plan;
}

static struct session_job **
find_first_ended(struct jobs *jobs)
{
	struct session_job **first = NULL;

	FOR_EACH_IN(each, *jobs)
		if (*each && is_over(*each) && (!first || (*each)->ended_at < (*first)->ended_at))
			first = each;
	return first;
}

/* A foreground command has given its client all that there is to know, unless it left output. */
static void
prune(struct jobs *jobs)
{
	size_t over = 0, kept = 0;

	FOR_EACH_IN(each, *jobs) {
		struct session_job *job = *each;

		if (!is_over(job))
			continue;
		job_io_drain(&job->io);
		if (!job->started || job->collected ||
		    (!job->background && buffer_length(&job->io.output) == 0))
			free_job(TAKE(*each));
		else
			over++;
	}
	for (; over > JOBS_ENDED_MAX; over--) {
		struct session_job **first = find_first_ended(jobs);

		free_job(TAKE(*first));
	}
	for (size_t i = 0; i < jobs->count; i++)
		if (jobs->items[i])
			jobs->items[kept++] = jobs->items[i];
	jobs->count = kept;
}

static int
admit(struct jobs *jobs)
{
	struct audit opened;
	size_t live = 0;

	FOR_EACH_IN(each, *jobs)
		live += !is_over(*each);
	if (live >= KEPT_JOBS_MAX)
		return error_set(
			-EBUSY,
			"the session has %d jobs, which is the most. Kill one: see `osabox "
			"session jobs %s`.",
			KEPT_JOBS_MAX, jobs->run->plan.origin.session);
	/* Opening the log sets room aside for the job's line. If that fails, the others keep
	 * theirs. */
	TRY(audit_open(&opened));
	audit_close(&jobs->run->audit);
	jobs->run->audit = opened;
	return 0;
}

void
jobs_exec(struct jobs *jobs, struct peer *peer, const struct session_question *question,
	  int (*decide)(void *context, const struct session_question *question,
			struct command_plan *command),
	  void *context)
{
	struct session_job *job = must(malloc(sizeof(*job)));
	int status;

	*job = (struct session_job){
		.number = ++jobs->last_number,
		.channel = -1,
		.peer = peer,
		.background = question->background,
		.began_at = clock_now_ms(),
		.began = clock_timestamp(),
		.deadline = CLOCK_NEVER,
		.checker = CHECKER_NONE,
		.inherited.streams = { -1, -1, -1 },
	};
	job_io_init(&job->io, !job->background);
	job_init(&job->job, &jobs->run->plan, (struct event_listener){ pass_event, job });
	peer->answers = question->answers;
	prune(jobs);
	status = decide(context, question, &job->job.command);
	if (status == 0) {
		job->job.result.enforced_by = jobs->run->sandbox->enforcement.enforced_by;
		status = admit(jobs);
	}
	if (status == 0)
		status = snapshot_or_start(jobs, job, &question->inherited);
	if (status < 0) {
		refuse(jobs, job, status);
		free_job(job);
	} else {
		jobs->items[jobs->count++] = job;
	}
}

static struct session_job *
find_own(const struct jobs *jobs, const struct peer *peer)
{
	FOR_EACH_IN(each, *jobs)
		if ((*each)->peer == peer)
			return *each;
	return NULL;
}

bool
jobs_has_own(const struct jobs *jobs, const struct peer *peer)
{
	return find_own(jobs, peer) != NULL;
}

void
jobs_control_own(struct jobs *jobs, struct peer *peer, enum request_type type, uint32_t value)
{
	struct session_job *job = find_own(jobs, peer);

	if (job && !job->ended)
		control(jobs, job, type, value);
}

void
jobs_keep_output(struct jobs *jobs, struct peer *peer, int fds[2])
{
	struct session_job *job = find_own(jobs, peer);

	for (int i = 0; job && i < 2; i++) {
		if (job->io.outputs[i] < 0)
			job->io.outputs[i] = fd_take(&fds[i]);
		fcntl(job->io.outputs[i], F_SETFL, O_NONBLOCK);
	}
}

void
jobs_detach(struct jobs *jobs, struct peer *peer)
{
	struct session_job *job = find_own(jobs, peer);

	if (!job)
		return;
	job->peer = NULL;
	job->io.client_has_terminal = false;
	if (!job->ended)
		control(jobs, job, REQUEST_CANCEL, 0);
}

static int
find(const struct jobs *jobs, const char *id, struct session_job **job)
{
	FOR_EACH_IN(each, *jobs) {
		if (same((*each)->job.id, id)) {
			*job = *each;
			return 0;
		}
	}
	return error_set(-ENOENT,
			 "the session has no job \"%.80s\". It keeps the last %d that have ended: "
			 "see `osabox session jobs %s`.",
			 id, JOBS_ENDED_MAX, jobs->run->plan.origin.session);
}

int
jobs_control(struct jobs *jobs, const struct session_question *question)
{
	struct session_job *job;

	TRY(find(jobs, question->job, &job));
	if (question->control == REQUEST_RESIZE && job->io.terminal < 0 && !job->ended)
		return error_set(-ENOTTY, "the job %s has no terminal. Start it with `tty`.",
				 job->job.id);
	/* Through init it may come after the next write, so only a relayed terminal goes so. */
	if (question->control == REQUEST_RESIZE &&
	    ioctl(job->io.terminal, TIOCSWINSZ,
		  &(struct winsize){ .ws_row = question->value >> 16,
				     .ws_col = question->value & UINT16_MAX }) == 0)
		return 0;
	control(jobs, job, question->control, question->value);
	return 0;
}

int
jobs_write(struct jobs *jobs, const struct session_question *question)
{
	struct session_job *job;

	TRY(find(jobs, question->job, &job));
	if (!job->background || !job_io_takes_input(&job->io) ||
	    (job->channel < 0 && question->data.length > 0))
		return error_set(-EPIPE, "the job %s takes no more input.", job->job.id);
	return job_io_write(&job->io, &question->data, question->close);
}

static json_t *
result_of(const struct session_job *job)
{
	return job->ended ? json_from_result(job->job.plan, &job->job.result) : json_null();
}

static bool
may_print_more(const struct session_job *job)
{
	return job->channel >= 0 && (!job->ended || job->io.terminal >= 0 ||
				     job->io.outputs[0] >= 0 || job->io.outputs[1] >= 0);
}

static void
give_rescued(struct job_io *io, struct peer *peer)
{
	io->unread += buffer_length(&io->rescued);
	peer_finish(peer, json_pack("{sI sb}", "next", (json_int_t)io->unread, "more", true),
		    &(struct wire_data){ buffer_bytes(&io->rescued), buffer_length(&io->rescued) });
	buffer_free(&io->rescued);
}

/* Once the command has ended, a read returns its result at once. */
void
jobs_read(struct jobs *jobs, struct peer *peer)
{
	struct session_job *job;
	bool unread = peer->after == SESSION_UNREAD;
	uint64_t after, next, from;
	int status = find(jobs, peer->reading, &job);

	if (status < 0) {
		peer_refuse(peer, status);
		return;
	}
	if (unread && buffer_length(&job->io.rescued) > 0) {
		give_rescued(&job->io, peer);
		return;
	}
	after = unread ? job->io.unread : peer->after;
	next = job->io.dropped + buffer_length(&job->io.output);
	from = MIN(MAX(after, job->io.dropped), next);
	if (from == next && !job->ended && clock_now_ms() < peer->read_until)
		return;
	if (unread) {
		job->io.unread = next;
		job->collected = job->ended && !may_print_more(job);
	}
	peer_finish(peer,
		    json_pack("{sI sI so sb}", "next", (json_int_t)next, "dropped",
			      (json_int_t)(from - MIN(from, after)), "result", result_of(job),
			      "open", may_print_more(job)),
		    &(struct wire_data){ buffer_bytes(&job->io.output) + (from - job->io.dropped),
					 next - from });
}

int
jobs_unread(struct jobs *jobs, const struct session_question *question)
{
	struct session_job *job;

	TRY(find(jobs, question->job, &job));
	if (buffer_length(&job->io.rescued) == 0) /* which begins at `unread` */
		job->io.unread = MIN(job->io.unread, question->after);
	job->collected = false;
	return 0;
}

json_t *
jobs_describe(const struct jobs *jobs)
{
	json_t *list = must(json_array());

	FOR_EACH_IN(each, *jobs) {
		const struct session_job *job = *each;
		AUTO_JSON json_t *line = audit_describe(job->job.plan, &job->job.command);

		if (job->started &&
		    (job->background || !is_over(job) || buffer_length(&job->io.output)))
			json_array_append_new(
				list,
				json_pack("{ss sO ss sb sb so}", "job", job->job.id, "argv",
					  json_object_get(line, "argv"), "started", job->began.text,
					  "background", job->background, "running",
					  job->channel >= 0, "result", result_of(job)));
	}
	return list;
}

size_t
jobs_running(const struct jobs *jobs, bool foreground_only)
{
	size_t count = 0;

	FOR_EACH_IN(each, *jobs)
		count += !(*each)->ended && !(foreground_only && (*each)->background);
	return count;
}

/*
 * The jobs share one loopback, so the proxy cannot tell whose a request is. It counts for those in
 * the foreground if there are any, and else for the others. The newest that can is asked a
 * question.
 */
bool
jobs_hear(struct jobs *jobs, const struct event *event)
{
	bool in_background = jobs_running(jobs, true) == 0;
	bool is_question = event->kind == EVENT_APPROVAL || event->kind == EVENT_CALL;

	for (size_t i = jobs->count; i-- > 0;) {
		struct session_job *job = jobs->items[i];
		bool answers = job->started && !job->background && job->peer && job->peer->answers;

		if (job->ended || !job->started || job->background != in_background ||
		    (is_question && !answers))
			continue;
		job_hear(&job->job, *event);
		if (is_question)
			return true;
	}
	return !is_question;
}

uint64_t
jobs_wait(const struct jobs *jobs, struct waits *waits)
{
	uint64_t wake_at = CLOCK_NEVER;

	FOR_EACH_IN(each, *jobs) {
		const struct session_job *job = *each;

		waits_add(waits, job->channel, true, false);
		job_io_wait(&job->io, job->started, waits);
		waits_add(waits, job->checker.fd, true, false);
		if (!job->ended && job->phase != PHASE_CHECK)
			wake_at = MIN(wake_at, job->deadline);
	}
	return wake_at;
}

/* Under gVisor a command can stop init, and so keep it from ending a job. */
static void
pass_deadline(struct jobs *jobs, struct session_job *job)
{
	if (job->cause == END_BY_ITSELF) {
		stop(jobs, job, END_TIMEOUT);
	} else {
		job->deadline = CLOCK_NEVER;
		jobs->init_is_stuck = true;
	}
}

void
jobs_step(struct jobs *jobs, const struct waits *waits)
{
	FOR_EACH_IN(each, *jobs) {
		struct session_job *job = *each;

		job_io_step(&job->io, waits);
		if (waits_ready(waits, job->channel))
			hear_reaper(jobs, job);
		if (!job->ended && job->phase == PHASE_RUNNING && clock_now_ms() >= job->deadline)
			pass_deadline(jobs, job);
		step_guard(jobs, job, waits_ready(waits, job->checker.fd));
	}
}

void
jobs_end_all(struct jobs *jobs, const struct ending *ending)
{
	FOR_EACH_IN(each, *jobs) {
		struct session_job *job = *each;
		bool is_running = !job->ended && job->phase == PHASE_RUNNING;

		if (is_running && !job->started)
			tell_started(job);
		if (is_running)
			end(jobs, job, *ending);
		fd_close(&job->channel);
		job->cause = END_CANCELLED;
		while (job->checker.guard.plan)
			step_guard(jobs, job,
				   job->checker.fd >= 0 &&
					   fd_await(job->checker.fd, POLLIN, CLOCK_NEVER));
	}
}

void
jobs_leave_sandbox(struct jobs *jobs, const struct sandbox_plan *moved)
{
	FOR_EACH_IN(each, *jobs)
		if ((*each)->job.plan == &jobs->run->plan)
			(*each)->job.plan = moved;
	fd_close(&jobs->init);
	jobs->init_is_stuck = false;
	exposed_free(&jobs->exposed);
}

void
jobs_free(struct jobs *jobs)
{
	exposed_free(&jobs->exposed);
	while (jobs->count > 0)
		free_job(jobs->items[--jobs->count]);
	fd_close(&jobs->init);
}
