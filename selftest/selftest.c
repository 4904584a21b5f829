#include "selftest/selftest.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/places.h"
#include "selftest/attempts.h"

/* Enough to overlap the trials that mostly wait, and few enough to need 512M at worst. */
#define WORKERS_MAX 4

struct job {
	struct batch batch;
	const struct policy_level *level; /* NULL for a control */
	size_t control;                   /* its place among the jobs */
	struct finding findings[BATCH_MAX];
	pid_t worker; /* 0 until it starts, and -1 once it has ended */
	int channel;
};

struct jobs {
	struct job *items;
	size_t count;
};

static void
carry_findings(struct wire *wire, void *fields)
{
	struct job *job = fields;

	FOR_EACH(finding, job->findings) {
		WIRE_ENUM(wire, &finding->verdict, VERDICT_ESCAPED + 1);
		wire_text_in_place(wire, finding->reason, sizeof(finding->reason));
	}
}

/* A worker sends one message, which fits in the socket's buffer, and exits. */
static const struct message_type worker_messages[] = { { carry_findings, 0 } };
static const struct protocol from_worker = PROTOCOL(worker_messages, 2 * sizeof(struct job));

__attribute__((noreturn)) static void
work(const struct stage *stage, struct job *job, int channel)
{
	sigset_t terminate;

	/* The scene is then cleared even if the selftest itself is killed. */
	sigemptyset(&terminate);
	sigaddset(&terminate, SIGTERM);
	sigprocmask(SIG_BLOCK, &terminate, NULL);
	signal(SIGTERM, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	umask(077);

	/* The lowest numbers keep clear of those that a scene leaves open for the probe. */
	channel = dup2(channel, STDOUT_FILENO);
	fd_close_others(NULL, 0);
	judge_batch(stage, &job->batch, job->level, job->findings);
	_exit(channel_send(channel, &from_worker, 0, job, NULL) < 0);
}

static int
start(const struct stage *stage, struct job *job)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	int status = channel_pair(&ours, &theirs);

	if (status < 0)
		return error_set(status, "cannot make a socket: %m.");
	job->worker = fork();
	if (job->worker == 0)
		work(stage, job, theirs);
	if (job->worker < 0)
		return error_set(-errno, "cannot start a process: %m.");
	job->channel = fd_take(&ours);
	return 0;
}

static void
finish(struct job *job, int wait_flags)
{
	AUTO_MESSAGE struct message message = { 0 };

	if (job->worker <= 0 || waitpid(job->worker, NULL, wait_flags) == 0)
		return;
	if (channel_receive(job->channel, &from_worker, &message, job, 0) < 0)
		FOR_EACH(finding, job->findings)
			*finding = judge_finding(VERDICT_INCONCLUSIVE, "its judge died");
	fd_close(&job->channel);
	job->worker = -1;
}

/* Starts what can be started. Returns how many jobs are running. */
static int
advance(const struct stage *stage, struct jobs jobs)
{
	int running = 0;

	FOR_EACH_IN(job, jobs) {
		finish(job, WNOHANG);
		running += job->worker > 0;
	}
	FOR_EACH_IN(job, jobs) {
		if (job->worker == 0 && running < WORKERS_MAX) {
			TRY(start(stage, job));
			running++;
		}
	}
	return running;
}

static int
run_jobs(const struct stage *stage, struct jobs jobs, const sigset_t *awaited)
{
	int status;

	while ((status = advance(stage, jobs)) > 0) {
		int number = sigwaitinfo(awaited, NULL);

		if (number > 0 && number != SIGCHLD) {
			raise(number); /* it stays pending while it is blocked */
			status = error_set(-EINTR, "interrupted.");
			break;
		}
	}
	FOR_EACH_IN(job, jobs)
		if (job->worker > 0)
			kill(job->worker, SIGTERM);
	FOR_EACH_IN(job, jobs)
		finish(job, 0);
	return status;
}

static void
block_signals(sigset_t *awaited, sigset_t *before)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(awaited);
	sigaddset(awaited, SIGCHLD);
	FOR_EACH(number, endings)
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(awaited, *number);
	sigprocmask(SIG_BLOCK, awaited, before);
}

/* Makes the stage's directory, fills in each job's findings, and removes the directory. */
static int
schedule(struct stage *stage, struct jobs jobs)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *variable = getenv("TMPDIR");
	const char *parent = variable && variable[0] ? variable : "/tmp";
	AUTO_FREE char *resolved = realpath(parent, NULL);
	sigset_t awaited, before;
	int status;

	block_signals(&awaited, &before);
	stage->directory =
		resolved ? mkdtemp(arena_printf(&arena, "%s/osabox-selftest.XXXXXX", resolved))
			 : NULL;
	if (stage->directory) {
		status = run_jobs(stage, jobs, &awaited);
		scene_remove_tree(TAKE(stage->directory));
	} else {
		status = error_set(
			-errno,
			"cannot make a directory in %s: %m. Set TMPDIR to one that you can write.",
			parent);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}

static void
add_level(struct selftest *selftest, const struct policy_level *level)
{
	FOR_EACH_IN(chosen, selftest->levels)
		if (same(chosen->name, level->name))
			return;
	*ARENA_APPEND(selftest->arena, selftest->levels) = *level;
}

static bool
has_row(const struct policy *policy, const struct policy_level *level)
{
	FOR_EACH_IN(row, policy->rows)
		if (same(row->level, level->name))
			return true;
	return false;
}

int
selftest_choose_levels(struct selftest *selftest, const struct strings *names)
{
	const struct policy *policy = selftest->policy;

	FOR_EACH_IN(name, *names) {
		const struct policy_level *level;

		TRY(policy_find_level(policy, *name, &level));
		add_level(selftest, level);
	}
	FOR_EACH_IN(level, policy->levels)
		if (names->count == 0 && (level->rung > 0 || has_row(policy, level)))
			add_level(selftest, level);
	return 0;
}

static int
find_program(struct arena *arena, const char *name, const char **path)
{
	const char *found = place_program(arena, name);
	AUTO_FREE char *resolved = realpath(found, NULL);

	if (!resolved)
		return error_set(-errno, "cannot find %s: %m. Install Osabox again.", found);
	*path = arena_copy(arena, resolved);
	return 0;
}

static struct cell *
find_cell(struct selftest *selftest, const char *attempt, const char *level)
{
	struct cell *added;

	FOR_EACH_IN(cell, selftest->cells)
		if (same(cell->attempt, attempt) && same(cell->level, level))
			return cell;
	added = ARENA_APPEND(selftest->arena, selftest->cells);
	*added = (struct cell){ .attempt = attempt, .level = level };
	return added;
}

/* A trial whose control failed proves nothing, whatever happened at the level. */
static void
record(struct selftest *selftest, const struct job *job, const struct job *control)
{
	for (size_t i = 0; i < job->batch.count; i++) {
		struct cell *cell =
			find_cell(selftest, job->batch.items[i]->attempt, job->level->name);
		const struct job *witness =
			control->findings[i].verdict == VERDICT_ESCAPED ? job : control;
		const struct finding *found = &witness->findings[i];

		if (found->verdict > cell->finding.verdict)
			cell->finding = judge_finding(
				found->verdict, "%s%s",
				witness->batch.in_session ? "in a session, " : "", found->reason);
	}
}

static bool
may_join(const struct batch *batch, const struct trial *trial)
{
	return trial->party != PARTY_NONE && trial->party == batch->items[0]->party &&
	       batch->count < BATCH_MAX && !batch->items[batch->count - 1]->limit;
}

/* Returns how many batches there are now. */
static size_t
add_trial(struct batch *batches, size_t count, const struct trial *trial)
{
	size_t place = 0;

	while (place < count && !may_join(&batches[place], trial))
		place++;
	batches[place].items[batches[place].count++] = trial;
	batches[place].in_session = trial->party == PARTY_SESSION;
	return MAX(count, place + 1);
}

/* A limit may end the run, so nothing comes after its trial. Returns how many there are. */
static size_t
make_batches(struct batch *batches)
{
	size_t count = 0;

	for (size_t i = 0; i < attempts_trial_count; i++)
		if (!attempts_trials[i].limit)
			count = add_trial(batches, count, &attempts_trials[i]);
	for (size_t i = 0; i < attempts_trial_count; i++)
		if (attempts_trials[i].limit)
			count = add_trial(batches, count, &attempts_trials[i]);
	return count;
}

static bool
is_repeated(const struct batch *batch, const struct policy_level *level)
{
	const struct trial *first = batch->items[0];

	return level->rung > 0 && !batch->in_session &&
	       (first->party != PARTY_NONE || first->repeated);
}

/* A batch that is repeated in a session has the same control both times. */
static void
add_jobs(struct arena *arena, struct jobs *jobs, size_t controls, const struct policy_level *level)
{
	for (size_t i = 0; i < controls; i++) {
		struct job job = { jobs->items[i].batch, level, .control = i };
		bool repeated = is_repeated(&job.batch, level);

		*ARENA_APPEND(arena, *jobs) = job;
		job.batch.in_session = true;
		if (repeated)
			*ARENA_APPEND(arena, *jobs) = job;
	}
}

int
selftest_run(struct selftest *selftest)
{
	struct batch *batches =
		arena_alloc(selftest->arena, attempts_trial_count * sizeof(*batches));
	size_t controls = make_batches(batches);
	struct jobs jobs = { 0 };
	struct stage stage = { .policy = selftest->policy };

	TRY(find_program(selftest->arena, "osabox", &stage.osabox));
	TRY(find_program(selftest->arena, "osaboxctl", &stage.osaboxctl));
	TRY(find_program(selftest->arena, "osabox-probe", &stage.probe));
	for (size_t i = 0; i < controls; i++)
		*ARENA_APPEND(selftest->arena, jobs) = (struct job){ .batch = batches[i] };
	FOR_EACH_IN(level, selftest->levels)
		add_jobs(selftest->arena, &jobs, controls, level);
	TRY(schedule(&stage, jobs));
	for (size_t i = 0; i < attempts_trial_count; i++)
		FOR_EACH_IN(level, selftest->levels)
			find_cell(selftest, attempts_trials[i].attempt, level->name);
	for (size_t i = controls; i < jobs.count; i++)
		record(selftest, &jobs.items[i], &jobs.items[jobs.items[i].control]);
	return 0;
}
