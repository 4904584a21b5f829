#include "cli/selftest/schedule.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

/* Enough to overlap the trials that mostly wait, and few enough to need 512M at worst. */
#define WORKERS_MAX 4

struct jobs {
	struct job *items;
	size_t count;
};

__attribute__((noreturn)) static void
work(const struct stage *stage, struct job *job)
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
	job->report = dup2(job->report, STDOUT_FILENO);
	fd_close_others(NULL, 0);
	judge_batch(stage, job->batch, job->level, job->findings);
	_exit(fd_write_all(job->report, job->findings, sizeof(job->findings)) < 0);
}

static int
start(const struct stage *stage, struct job *job)
{
	AUTO_CLOSE int report = memfd_create("findings", MFD_CLOEXEC);

	if (report < 0)
		return error_set(-errno, "cannot make a file in memory: %m.");
	job->report = report;
	job->worker = fork();
	if (job->worker == 0)
		work(stage, job);
	if (job->worker < 0)
		return error_set(-errno, "cannot start a process: %m.");
	report = -1;
	job->state = JOB_RUNNING;
	return 0;
}

static void
finish(struct job *job, int wait_flags)
{
	if (job->state != JOB_RUNNING || waitpid(job->worker, NULL, wait_flags) == 0)
		return;
	if (pread(job->report, job->findings, sizeof(job->findings), 0) != sizeof(job->findings))
		FOR_EACH(finding, job->findings)
			*finding = judge_finding(VERDICT_INCONCLUSIVE, "its judge died");
	fd_close(&job->report);
	job->state = JOB_DONE;
}

/* Starts what can be started. Returns how many jobs are running. */
static int
advance(const struct stage *stage, struct jobs jobs)
{
	int running = 0;

	FOR_EACH_IN(job, jobs) {
		finish(job, WNOHANG);
		running += job->state == JOB_RUNNING;
	}
	FOR_EACH_IN(job, jobs) {
		if (job->state == JOB_WAITING && running < WORKERS_MAX) {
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
		if (job->state == JOB_RUNNING)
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

int
schedule_run(struct stage *stage, struct job *jobs, size_t count)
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
		status = run_jobs(stage, (struct jobs){ jobs, count }, &awaited);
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
