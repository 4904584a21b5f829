#include "launcher/supervisor/verdict.h"

#include <signal.h>
#include <sys/wait.h>

static const struct {
	enum outcome outcome;
	enum limit limit;
} causes[] = {
	[STOP_TIMEOUT] = { OUTCOME_TIMEOUT, LIMIT_TIMEOUT },
	[STOP_MEMORY] = { OUTCOME_MEMORY, LIMIT_MEMORY },
	[STOP_WORK_SIZE] = { OUTCOME_DISK, LIMIT_WORK_SIZE },
	[STOP_TASKS] = { OUTCOME_SIGNALED, LIMIT_TASKS },
	[STOP_CANCELLED] = { OUTCOME_CANCELLED, LIMIT_COUNT },
};

static const struct {
	const char *flag, *effect;
} limits[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { "--memory", "the command needed more memory" },
	[LIMIT_CPUS] = { "--cpus", "the command was slowed down" },
	[LIMIT_TASKS] = { "--tasks", "no more processes or threads could start" },
	[LIMIT_TIMEOUT] = { "--timeout", "the command ran out of time" },
	[LIMIT_TMP_SIZE] = { "--tmp-size", "/tmp or /dev/shm was full" },
	[LIMIT_WORK_SIZE] = { "--work-size", "the work directory grew too much on disk" },
};

enum stop_cause
verdict_cause_of(uint32_t exceeded)
{
	for (enum stop_cause cause = STOP_TIMEOUT; cause < STOP_CANCELLED; cause++)
		if (exceeded & LIMIT_BIT(causes[cause].limit))
			return cause;
	return STOP_NONE;
}

static void
tell_limit(const struct plan *plan, enum limit limit, bool stopped, struct result *result)
{
	const char *key = limit_kinds[limit].key;

	result->limits_hit |= LIMIT_BIT(limit);
	result_say(result, "%s the %s limit of %s: %s.", stopped ? "stopped by" : "reached", key,
		   limit_text(limit, plan->limits[limit]).text, limits[limit].effect);
	/* An agent's flags can only lower a limit. */
	if (plan->origin.agent)
		result_say(result, "Use less, or ask a human to raise `%s` in [level %s].", key,
			   plan->origin.level);
	else
		result_say(result, "%s raises it.", limits[limit].flag);
}

void
verdict_pass(const struct verdict *verdict, const struct plan *plan, struct result *result)
{
	result->signal = WIFSIGNALED(verdict->status) ? WTERMSIG(verdict->status) : 0;
	if (verdict->cause == STOP_NONE) {
		result->outcome = result->signal ? OUTCOME_SIGNALED : OUTCOME_EXITED;
		result->exit_code = result->signal ? EXIT_SIGNALED + result->signal
						   : WEXITSTATUS(verdict->status);
	} else {
		result->outcome = causes[verdict->cause].outcome;
		result->exit_code =
			verdict->cause == STOP_TIMEOUT ? EXIT_TIMEOUT : EXIT_SIGNALED + SIGKILL;
	}

	if (verdict->cause == STOP_CANCELLED)
		result_say(result, "the run was cancelled, and the command killed.");
	else if (verdict->cause != STOP_NONE)
		tell_limit(plan, causes[verdict->cause].limit, true, result);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (verdict->reached & ~result->limits_hit & LIMIT_BIT(limit))
			tell_limit(plan, limit, false, result);
}
