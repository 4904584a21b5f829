#include "run/run.h"

#include <signal.h>

#include "base/places.h"
#include "launcher/create.h"
#include "netproxy/client/client.h"
#include "run/registry.h"

enum {
	WAIT_SANDBOX,
	WAIT_PROXY,
	WAIT_REGISTRY,
	WAIT_FRONT,
};

static int
refuse_if_failed(struct run *run, int status)
{
	if (status < 0)
		job_refuse(&run->job);
	return status;
}

void
run_init(struct run *run, struct event_listener listener)
{
	*run = (struct run){ .audit = { -1, -1 }, .marks = MARKS_FILE_NONE };
	plan_init(&run->plan);
	job_init(&run->job, &run->plan, listener);
}

/* A session's name that is no name is left for the plan to refuse. */
static int
decide(struct run *run, struct request *request, const struct policy *policy)
{
	struct arena *arena = &run->job.command.arena;
	const char *damage = NULL;
	int status;

	if (policy->sources.count > 0 && request->session &&
	    request_check_name("--session", request->session) == 0 &&
	    marks_read(arena, request->session, &request->marks) < 0)
		damage = arena_copy(arena, error_text());
	status = request_plan(request, policy, &run->plan, &run->job.command);
	run->job.result.marks = request->marks;
	return damage ? error_set(-EBADMSG, "%s", damage) : status;
}

int
run_decide(struct run *run, const struct request *request, const struct policy *policy)
{
	/* Only a directory that exists can be hidden. If it cannot be made, the log says so. */
	AUTO_CLOSE int state = place_open(PLACE_STATE);
	struct request whole = *request;

	request_note_caller(&whole);
	run->job.command.why = request->why;
	run->job.command.for_model = request->for_model;
	return refuse_if_failed(run, decide(run, &whole, policy));
}

int
run_open_log(struct run *run)
{
	TRY(refuse_if_failed(run, request_check_state(&run->plan)));
	return refuse_if_failed(run, audit_open(&run->audit));
}

static void
hear_proxy(void *context, const struct event *event)
{
	struct run *run = context;

	if (event->kind == EVENT_REQUEST)
		approvals_withdraw(&run->approvals, event->details);
	if (event->kind == EVENT_APPROVAL && json_object_get(event->details, "person"))
		approvals_ask(&run->approvals, event->details);
	else if (event->kind == EVENT_REQUEST || run->answers)
		job_hear(&run->job, *event);
	else
		run_refuse_question(run, event);
}

/* Whoever wants to interrupt a long snapshot has blocked the signal, to pass it to the command. */
static bool
tell_progress(void *context, const char *text)
{
	struct run *run = context;
	sigset_t pending;

	job_hear(&run->job, (struct event){ EVENT_PROGRESS, .progress = text });
	sigpending(&pending);
	return !sigismember(&pending, SIGINT) && !sigismember(&pending, SIGTERM);
}

/*
 * This comes before the mounts, since a file that is put back would lose the mount that covers it.
 * A session has a guard for each of its commands, and none for itself.
 */
static int
guard_workdir(struct run *run)
{
	struct job *job = &run->job;

	if (!run->plan.workdir || !run->plan.origin.level)
		return 0;
	if (run->plan.kept || !guard_is_needed(&run->plan))
		return guard_catch_up(run->plan.workdir, &job->command.arena, &job->news);
	guard_init(&run->guard, &run->plan, &job->command, job->id);
	TRY(guard_claim(&run->guard));
	return guard_begin(&run->guard, (struct progress){ tell_progress, run },
			   &job->command.arena, &job->news);
}

static int
store_marks(struct run *run)
{
	if (run->plan.sources.count == 0)
		return 0;
	TRY(marks_open(run->plan.origin.session, &run->marks));
	FOR_EACH_IN(mark, run->plan.marks) {
		AUTO_JSON json_t *line = json_from_new_mark(&run->plan.origin, mark);
		int written = marks_write(&run->marks, *mark);

		TRY(written);
		if (written)
			TRY(audit_append(&run->audit, "mark", line));
	}
	return 0;
}

static int
create(struct run *run, struct sandbox_options *options)
{
	struct sandbox *spare = run->sandbox;
	int status;

	TRY(store_marks(run));
	TRY(guard_workdir(run));
	if (run->plan.listen)
		TRY(proxy_client_create(&run->plan, (struct event_listener){ hear_proxy, run },
					&run->proxy, &options->roots));
	run->approvals = (struct approvals){ .job = &run->job, .proxy = run->proxy };
	status = spare ? spare->methods->complete(spare, &run->plan, options->roots) : -ESTALE;
	if (status == -ESTALE) {
		sandbox_destroy(TAKE(run->sandbox));
		status = sandbox_create(&run->plan, options, &run->sandbox);
	}
	if (status == 0 && run->proxy)
		proxy_client_begin(run->proxy, &run->sandbox->fds[SANDBOX_FD_PROXY_PORT],
				   run->marks.fd);
	return status;
}

int
run_create(struct run *run, struct sandbox_options options, struct sandbox *spare)
{
	run->sandbox = spare;
	return refuse_if_failed(run, create(run, &options));
}

int
run_exec(struct run *run, const struct inherited *inherited)
{
	struct sandbox *sandbox = run->sandbox;

	TRY(refuse_if_failed(run, sandbox->methods->exec(sandbox, &run->job.command, inherited)));
	run->has_started = true;
	run->job.result.enforced_by = sandbox->enforcement.enforced_by;
	if (run->audit.file >= 0) /* a run that is logged is listed too */
		run->registry = registry_open(&run->job, sandbox, &run->approvals);
	return 0;
}

bool
run_poll(struct run *run, struct pollfd *waits, size_t count, uint64_t wake_at)
{
	struct sandbox *sandbox = run->sandbox;
	AUTO_FREE struct pollfd *all = must(calloc(WAIT_FRONT + count, sizeof(*all)));
	enum sandbox_state state;

	all[WAIT_SANDBOX] = (struct pollfd){ sandbox->fd, POLLIN, 0 };
	all[WAIT_PROXY] =
		(struct pollfd){ run->holds_events ? -1 : proxy_client_fd(run->proxy), POLLIN, 0 };
	all[WAIT_REGISTRY] = (struct pollfd){ registry_fd(run->registry), POLLIN, 0 };
	for (size_t i = 0; i < count; i++)
		all[WAIT_FRONT + i] = (struct pollfd){ waits[i].fd, waits[i].events, 0 };
	poll(all, WAIT_FRONT + count, clock_timeout(MIN(wake_at, sandbox->wake_at)));
	for (size_t i = 0; i < count; i++)
		waits[i].revents = all[WAIT_FRONT + i].revents;

	if (all[WAIT_PROXY].revents)
		proxy_client_step(run->proxy);
	if (all[WAIT_REGISTRY].revents && registry_step(run->registry))
		run_control(run, REQUEST_CANCEL, 0);
	state = sandbox->methods->step(sandbox);
	if (state == SANDBOX_STOPPED)
		job_hear(&run->job, (struct event){ .kind = EVENT_STOPPED });
	if (state == SANDBOX_ENDED)
		job_end(&run->job, &sandbox->ending);
	return state != SANDBOX_ENDED;
}

void
run_control(struct run *run, enum request_type type, uint32_t value)
{
	run->sandbox->methods->control(run->sandbox, type, value);
}

void
run_answer(struct run *run, json_t *answer)
{
	if (run->send_answer)
		run->send_answer(run, answer);
	else
		proxy_client_answer(run->proxy, answer);
}

void
run_refuse_question(struct run *run, const struct event *question)
{
	AUTO_JSON json_t *no =
		json_pack("{sO sb ss}", "id", json_object_get(question->details, "id"), "allow",
			  false, "reason", "no gateway is there to ask");

	run_answer(run, no);
}

void
run_note_marks(struct run *run, struct job *job)
{
	if (run->marks.fd < 0)
		return;
	if (marks_refresh(&run->marks) < 0)
		result_say(&job->result, "%s", error_text());
	job->result.marks = marks_copy(&job->command.arena, &run->marks.marks);
}

uint32_t
run_take_reached(struct run *run)
{
	return run->sandbox->methods->take_reached(run->sandbox);
}

void
run_finish(struct run *run)
{
	struct job *job = &run->job;

	if (run->proxy && proxy_client_finish(run->proxy) < 0)
		result_say(&job->result, "the proxy failed: %s", error_text());
	if (run->guard.plan)
		guard_check(&run->guard, run->has_started ? GUARD_ENDED : GUARD_NOT_STARTED,
			    &job->command.arena, &job->news);
	guard_free(&run->guard);
	run_note_marks(run, job);
	job_add_advice(job);
	if (run->audit.file >= 0 &&
	    audit_run(&run->audit, &run->plan, &job->command, &job->result) < 0)
		result_say(&job->result, "%s", error_text());
	audit_close(&run->audit);
}

/* `osaboxctl kill` returns when the registry closes, so that comes last. */
void
run_destroy(struct run *run)
{
	const char *session = run->marks.session;

	sandbox_destroy(TAKE(run->sandbox));
	proxy_client_free(TAKE(run->proxy));
	approvals_free(&run->approvals);
	marks_close(&run->marks);
	if (session)
		marks_remove_if_empty(session);
	registry_close(TAKE(run->registry));
}

void
run_free(struct run *run)
{
	run_destroy(run);
	job_free(&run->job);
	request_release(&run->plan);
	plan_free(&run->plan);
}

int
run_probe(struct run *run, enum launcher_via via, struct enforcement *enforcement)
{
	const struct command_plan nothing = { .chdir = run->job.command.chdir,
					      .timeout_ms = LIMIT_NONE };
	struct sandbox_options options = SANDBOX_DEFAULTS;
	struct sandbox_plan walls = run->plan;
	struct inherited inherited;
	int status;

	options.via = via;
	walls.limits[LIMIT_TIMEOUT] = LIMIT_NONE;
	inherited_init(&inherited);
	TRY(sandbox_create(&walls, &options, &run->sandbox));
	status = run->sandbox->methods->exec(run->sandbox, &nothing, &inherited);
	while (status == 0 && run_poll(run, NULL, 0, CLOCK_NEVER))
		;
	if (status == 0 && run->job.result.outcome != OUTCOME_EXITED)
		status = error_set(-EPERM, "%s", run->job.result.message);
	if (status == 0) {
		*enforcement = run->sandbox->enforcement;
		enforcement->limits[LIMIT_TIMEOUT] = run->plan.limits[LIMIT_TIMEOUT];
	}
	run_destroy(run);
	return status;
}
