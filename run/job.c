#include "run/job.h"

#include <signal.h>
#include <sys/wait.h>

#include "policy/policy.h"
#include "run/complaints.h"

static const struct {
	enum outcome outcome;
	enum limit limit; /* LIMIT_COUNT for none */
} causes[END_CAUSE_COUNT] = {
	[END_BY_ITSELF] = { OUTCOME_EXITED, LIMIT_COUNT },
	[END_TIMEOUT] = { OUTCOME_TIMEOUT, LIMIT_TIMEOUT },
	[END_MEMORY] = { OUTCOME_MEMORY, LIMIT_MEMORY },
	[END_WORK_SIZE] = { OUTCOME_DISK, LIMIT_WORK_SIZE },
	[END_TASKS] = { OUTCOME_SIGNALED, LIMIT_TASKS },
	[END_CANCELLED] = { OUTCOME_CANCELLED, LIMIT_COUNT },
	[END_ERROR] = { OUTCOME_ERROR, LIMIT_COUNT },
};

static const struct {
	const char *flag, *effect;
} limits[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { "--memory", "the command needed more memory" },
	[LIMIT_CPUS] = { "--cpus", "the command was slowed down" },
	[LIMIT_TASKS] = { "--tasks", "no more processes or threads could start" },
	[LIMIT_TIMEOUT] = { "--timeout", "the command ran out of time" },
	[LIMIT_TMP_SIZE] = { "--tmp-size", "/tmp or /dev/shm was full" },
	[LIMIT_WORK_SIZE] = { "--work-size", "the work directory or a kept home grew too much" },
};

void
job_init(struct job *job, const struct sandbox_plan *plan, struct event_listener listener)
{
	*job = (struct job){ .plan = plan, .command = COMMAND_PLAN_EMPTY, .listener = listener };
	result_make_id(job->id);
	job->result.id = job->id;
}

struct hints
job_hints(struct job *job)
{
	return (struct hints){ job->plan, &job->command, &job->result };
}

static struct findings *
own_findings(struct job *job)
{
	if (!job->findings)
		job->findings = arena_alloc(&job->command.arena, sizeof(*job->findings));
	return job->findings;
}

static void
count_limit(struct job *job, enum limit limit, bool fatal)
{
	const struct sandbox_plan *plan = job->plan;
	uint64_t value = limit == LIMIT_TIMEOUT ? job->command.timeout_ms : plan->limits[limit];
	const char *key = limit_kinds[limit].key;
	const char *said = strchr(job->result.message, '\0');

	job->result.limits_hit |= LIMIT_BIT(limit);
	result_say(&job->result, "%s the %s limit of %s: %s.", fatal ? "stopped by" : "reached",
		   key, limit_text(limit, value).text, limits[limit].effect);
	if (!plan->origin.agent)
		result_say(&job->result, "%s raises it.", limits[limit].flag);
	else if (value != plan->origin.limits[limit])
		result_say(&job->result, "The request set that limit; the level's is %s.",
			   limit_text(limit, plan->origin.limits[limit]).text);
	else /* an agent's flags cannot raise it */
		result_say(&job->result, "Use less, or ask a human to raise `%s` in %s.", key,
			   policy_name_section(&job->command.arena, "level", plan->origin.level));
	hints_add_limit(job_hints(job), limit, value, said + (*said == ' '));
}

/* Returns whether it is the first for its host and kind. */
static bool
count_denial(struct job *job, const struct result_denial *denial)
{
	struct result_egress *egress = &job->result.egress;
	struct arena *arena = &job->command.arena;

	egress->out_of_requests |= same(denial->kind, "requests");
	egress->out_of_bytes |= same(denial->kind, "bytes");
	if (!job->spent && (egress->out_of_requests || egress->out_of_bytes))
		job->spent = arena_copy(arena, denial->reason);
	FOR_EACH_IN(known, egress->denied)
		if (same(known->host, denial->host) && same(known->kind, denial->kind))
			return false;
	if (egress->denied.count == RESULT_DENIALS_MAX)
		return false;
	*ARENA_APPEND(arena, egress->denied) = (struct result_denial){
		.host = arena_printf(arena, "%.255s", denial->host),
		.kind = arena_printf(arena, "%.63s", denial->kind),
		.reason = arena_printf(arena, "%.*s", ERROR_TEXT_MAX, denial->reason),
	};
	return true;
}

/* Returns whether it is a new denial. */
static bool
count_request(struct job *job, const struct event *event)
{
	/* A transfer that was cut is denied, and yet was a request that went out. */
	job->result.egress.requests += !event->request.denied || event->request.bytes > 0;
	job->result.egress.bytes += event->request.bytes;
	if (!job->advice && *event->request.advice)
		job->advice = arena_copy(&job->command.arena, event->request.advice);
	return event->request.denied && count_denial(job, &event->request.denial);
}

void
job_hear(struct job *job, struct event event)
{
	bool is_new_denial = event.kind == EVENT_REQUEST && count_request(job, &event);

	if (is_new_denial)
		hints_add_denial(
			job_hints(job),
			&job->result.egress.denied.items[job->result.egress.denied.count - 1],
			event.details);
	if (event.kind == EVENT_LIMIT)
		count_limit(job, event.limit.which, event.limit.fatal);
	if (!job->listener.hear)
		return;
	event.run = job->id;
	job->listener.hear(job->listener.context, &event);
	event.kind = EVENT_DENIAL;
	if (is_new_denial)
		job->listener.hear(job->listener.context, &event);
}

void
job_refuse(struct job *job)
{
	if (!job->result.message[0])
		result_fail(&job->result);
}

static int
exit_code_of(const struct ending *ending)
{
	if (ending->cause == END_TIMEOUT)
		return EXIT_TIMEOUT;
	if (ending->cause != END_BY_ITSELF && ending->cause != END_ERROR)
		return EXIT_SIGNALED + SIGKILL;
	return WIFSIGNALED(ending->status) ? EXIT_SIGNALED + WTERMSIG(ending->status)
					   : WEXITSTATUS(ending->status);
}

void
job_end(struct job *job, const struct ending *ending)
{
	enum limit fatal = causes[ending->cause].limit;
	struct result *result = &job->result;

	if (ending->findings.length > 0)
		*own_findings(job) = ending->findings;
	result->wall_ms = ending->wall_ms;
	result->cpu_ms = ending->cpu_ms;
	result->peak_memory = ending->peak_memory;
	result->signal = WIFSIGNALED(ending->status) ? WTERMSIG(ending->status) : 0;
	result->exit_code = exit_code_of(ending);
	result->outcome = causes[ending->cause].outcome;
	if (ending->cause == END_BY_ITSELF && result->signal)
		result->outcome = OUTCOME_SIGNALED;
	if (ending->cause == END_ERROR) {
		result_say(result, "%s", ending->text);
		return;
	}
	if (ending->cause == END_CANCELLED)
		result_say(result, "the run was cancelled, and the command killed.");
	if (fatal != LIMIT_COUNT)
		job_hear(job, (struct event){ EVENT_LIMIT, .limit = { fatal, true } });
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (limit != fatal && (ending->reached & LIMIT_BIT(limit)))
			job_hear(job, (struct event){ EVENT_LIMIT, .limit = { limit, false } });
}

void
job_read_output(struct job *job, const char *bytes, size_t length)
{
	const char *directory = job->command.chdir ? job->command.chdir : job->plan->workdir;

	if (!directory) /* a session's client, with --no-workdir */
		directory = "/tmp";

	if (job->result.exit_code != 0 && length > 0)
		complaints_find(bytes, length, directory, own_findings(job));
}

void
job_add_advice(struct job *job)
{
	if (job->findings)
		hints_add_findings(job_hints(job), TAKE(job->findings));
	hints_heed_sources(job_hints(job));
	if (job->advice)
		result_say(&job->result, "%s", job->advice);
	/* Clients such as npm retry a 429 for longer than most runs may take. */
	if (job->spent && job->result.outcome == OUTCOME_TIMEOUT)
		result_say(&job->result, "More time may not help: %s", job->spent);
	job->result.changes = job->news.changes;
	if (job->news.message)
		result_say(&job->result, "%s", job->news.message);
	if (job->news.failed)
		job->result.exit_code = EXIT_REFUSED;
}

void
job_free(struct job *job)
{
	arena_free(&job->command.arena);
}
