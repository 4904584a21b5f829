#include "launcher/init/jobs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"
#include "launcher/init/init.h"
#include "launcher/init/ports.h"
#include "launcher/init/reaper.h"
#include "launcher/init/stages.h"

#define SESSION_CHANNEL STDIN_FILENO
#define STRAYS_WAIT_MS 250

/*
 * gVisor before 2023 has no subreapers, so every orphan comes to init. There a job's processes are
 * known by their RLIMIT_RSS, which limits nothing, is inherited, and cannot be raised.
 */
#define TAG_OF(number) ((UINT64_C(1) << 62) - (number))

struct job {
	uint32_t number;
	int channel;
	pid_t reaper; /* 0 once it has been reaped */
	bool doomed;
	bool occupied; /* by a process, at the last look */
	struct ending *ending;
};

struct jobs {
	struct setup *setup;
	bool tagged;
	struct job items[KEPT_JOBS_MAX];
	size_t count;
	struct ports ports;
	uint64_t report_at; /* when ended jobs are reported, though strays remain */
};

static const struct stage job_stages[] = {
	{ streams_close_inherited },
	{ privileges_leave_session },
	{ init_await_command },
	{ streams_open_asked_terminal },
	{ streams_take },
	{ streams_replace_terminal },
	{ init_change_directory },
	{ init_report_started },
	{ 0 },
};

static _Noreturn void
become_reaper(const struct jobs *jobs, uint32_t number, int channel)
{
	struct setup *setup = jobs->setup;

	setup->channel = channel;
	setup->inherits_limits = false; /* each job has a caller of its own */
	if (jobs->tagged)
		setrlimit(RLIMIT_RSS, &(struct rlimit){ TAG_OF(number), TAG_OF(number) });
	init_set_up(setup, job_stages);
	reaper_run_job(setup);
}

static void
spawn(struct jobs *jobs, uint32_t number, int *channel)
{
	pid_t reaper = jobs->count < KEPT_JOBS_MAX ? fork() : -1;

	if (reaper == 0)
		become_reaper(jobs, number, *channel);
	if (reaper < 0) {
		report_refusal(*channel,
			       error_set(-EAGAIN, "the session has reached its tasks limit, so no "
						  "command can start. Kill one of its jobs."));
		return;
	}
	jobs->items[jobs->count++] =
		(struct job){ number, fd_take(channel), reaper,
			      .ending = must(calloc(1, sizeof(struct ending))) };
}

/* The job that a child of init's belongs to, or NULL. */
static struct job *
job_of(struct jobs *jobs, pid_t child)
{
	struct rlimit tag = { 0 };

	FOR_EACH_IN(job, *jobs)
		if (job->reaper == child)
			return job;
	if (jobs->tagged && prlimit(child, RLIMIT_RSS, NULL, &tag) == 0)
		FOR_EACH_IN(job, *jobs)
			if (TAG_OF(job->number) == tag.rlim_max)
				return job;
	return NULL;
}

/* Kills each child that is no living job's. Returns whether there was one. */
static bool
kill_strays(struct jobs *jobs)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children children;
	bool found = false;

	reaper_list_children(jobs->setup, &arena, &children);
	FOR_EACH_IN(job, *jobs)
		job->occupied = false;
	FOR_EACH_IN(child, children) {
		struct job *job = job_of(jobs, *child);

		if (job && !job->doomed) {
			job->occupied = true;
		} else {
			found = true;
			kill(-*child, SIGKILL);
			kill(*child, SIGKILL);
		}
	}
	return found;
}

/*
 * Nobody can tell whose a stray is, so an ended job is reported once the last has gone. But one
 * that is traced, or waits for a disk, is killed and yet does not go.
 */
static void
sweep(struct jobs *jobs)
{
	bool strays = kill_strays(jobs);

	if (strays && jobs->report_at == CLOCK_NEVER)
		jobs->report_at = clock_deadline(STRAYS_WAIT_MS);
	if (strays && clock_now_ms() < jobs->report_at)
		return;
	jobs->report_at = CLOCK_NEVER;
	for (size_t i = jobs->count; i-- > 0;) {
		struct job *job = &jobs->items[i];

		if (job->occupied)
			continue;
		job->ending->status = SIGKILL;
		report_ending(job->channel, job->ending);
		close(job->channel);
		free(job->ending);
		*job = jobs->items[--jobs->count];
	}
}

static void
doom(struct jobs *jobs, struct job *job, enum end_cause cause)
{
	if (!job || job->doomed)
		return;
	job->doomed = true;
	job->ending->cause = cause;
	sweep(jobs);
}

static void
note_exit(struct jobs *jobs, pid_t pid, int status, const struct rusage *usage)
{
	FOR_EACH_IN(job, *jobs) {
		if (job->reaper == pid && WIFSTOPPED(status)) {
			kill(pid, SIGCONT);
		} else if (job->reaper == pid) {
			job->reaper = 0;
			job->doomed |= status != 0;
		}
		if (job->doomed && !WIFSTOPPED(status))
			reaper_count_usage(job->ending, usage);
	}
}

static void
reap(struct jobs *jobs, int signals)
{
	struct signalfd_siginfo info;
	struct rusage usage;
	int status;
	pid_t pid;

	while (read(signals, &info, sizeof(info)) > 0)
		;
	while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0)
		note_exit(jobs, pid, status, &usage);
	sweep(jobs);
}

/* As the kernel would, when memory runs out. But the whole job goes, and not just that process. */
static void
end_largest(struct jobs *jobs)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct process_facts largest = { 0 };
	struct process_list all;

	program_list_all(&arena, &all);
	FOR_EACH_IN(each, all)
		if (each->pid != getpid() && each->resident >= largest.resident)
			largest = *each;
	for (int depth = 0; largest.parent > getpid() && depth < KEPT_JOBS_MAX * 1024; depth++)
		if (!program_read_facts(largest.parent, &largest))
			return;
	if (largest.pid)
		doom(jobs, job_of(jobs, largest.pid), END_MEMORY);
}

/* Returns false if the sandbox is to end. */
static bool
obey(struct jobs *jobs, int channel)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct request_fields request = { 0 };

	if (channel_receive(channel, &launcher_requests, &message, &request, CLOCK_NEVER) < 0)
		return false;
	if (message.type == REQUEST_START_JOB)
		spawn(jobs, request.value, &message.fds[0]);
	if (message.type == REQUEST_CONNECT)
		ports_connect(&jobs->ports, fd_take(&message.fds[0]), request.value);
	if (message.type == REQUEST_END_LARGEST)
		end_largest(jobs);
	for (size_t i = 0; message.type == REQUEST_END_JOB && i < jobs->count; i++)
		if (jobs->items[i].number == request.value)
			doom(jobs, &jobs->items[i], END_CANCELLED);
	return message.type != REQUEST_CANCEL;
}

static bool
turn(struct jobs *jobs, int signals)
{
	const int channels[] = { jobs->setup->channel, SESSION_CHANNEL };
	AUTO_WAITS struct waits waits = { 0 };

	FOR_EACH(channel, channels)
		waits_add(&waits, *channel, true, false);
	waits_add(&waits, signals, true, false);
	ports_wait(&jobs->ports, &waits);
	poll(waits.items, waits.count, clock_timeout(jobs->report_at));
	ports_step(&jobs->ports, &waits);
	if (waits_ready(&waits, signals) || clock_now_ms() >= jobs->report_at)
		reap(jobs, signals);
	FOR_EACH(channel, channels)
		if (waits_ready(&waits, *channel) && !obey(jobs, *channel))
			return false;
	return true;
}

void
jobs_serve(struct setup *setup, struct ending *ending)
{
	static struct jobs jobs;
	AUTO_CLOSE int signals = reaper_catch_signals();

	jobs.setup = setup;
	jobs.report_at = CLOCK_NEVER;
	jobs.tagged = setup->plan->engine == PLAN_ENGINE_GVISOR;
	if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    (!jobs.tagged && access("/proc/thread-self/children", R_OK) < 0)) {
		error_record(-errno, "cannot look after a session's jobs: %m. The kernel needs "
				     "CONFIG_PROC_CHILDREN.");
		ending_fail(ending, EXIT_REFUSED);
		return;
	}
	while (turn(&jobs, signals))
		;
	FOR_EACH_IN(job, jobs)
		job->doomed = true;
	while (kill_strays(&jobs))
		waitpid(-1, NULL, __WALL);
	ending->status = SIGKILL;
	reaper_add_usage(ending);
}
