#include <signal.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"
#include "bwrap/engine.h"
#include "bwrap/options/bwrap.h"
#include "run/foreground.h"

static int
begin(struct bwrap *bwrap)
{
	bwrap->closed = fd_reserve_standard();
	if (bwrap->closed < 0)
		return error_set(bwrap->closed, "a standard stream is closed, and /dev/null cannot "
						"stand in for it. Open all three.");
	if (getuid() != geteuid())
		return error_set(-EPERM, "running setuid is not supported. Take that bit off the "
					 "program: osaboxd(8) serves hosts that need privilege.");
	bwrap->sandbox->engine = PLAN_ENGINE_NATIVE;
	bwrap->sandbox->rung = 1;
	bwrap->sandbox->uid = getuid();
	bwrap->sandbox->gid = getgid();
	bwrap->perms = bwrap->size = BWRAP_UNSET;
	FOR_EACH(fd, bwrap->fds)
		*fd = -1;
	environment_init(bwrap);
	return capabilities_init(&bwrap->plan);
}

static int
prepare(struct bwrap *bwrap, char **words)
{
	int options;

	/* Ahead of its turn, since an --args before it may block. */
	if (bwrap_has_option(words, "--die-with-parent"))
		TRY(parent_tie());
	TRY(begin(bwrap));
	options = bwrap_parse(bwrap, words);
	TRY(options);
	TRY(settle_conflicts(bwrap));
	if (!words[options]) {
		bwrap_usage(STDERR_FILENO);
		exit(EXIT_FAILURE);
	}
	TRY(settle_plan(bwrap, words + options));
	TRY(status_prepare(bwrap));
	return settle_open_descriptors(bwrap);
}

static int
launch(struct bwrap *bwrap, struct foreground *foreground)
{
	struct sandbox_options options = { bwrap->via, .interrupt = -1, .engine = &bwrap_engine,
					   .engine_data = &bwrap->plan };
	struct run *run = &foreground->run;

	inherited_add_process(&foreground->inherited, bwrap->closed);
	TRY(run_create(run, options, NULL));
	FOR_EACH_IN(fd, bwrap->plan.open)
		if (*fd > STDERR_FILENO)
			close(*fd);
	/* Otherwise the command is in our process group, and gets its signals by itself. */
	if (run->sandbox->enforcement.by_helper || plan_has_limits(&run->plan))
		TRY(foreground_catch_signals(foreground));
	TRY(status_born(bwrap, &run->sandbox->enforcement));
	foreground_exec(foreground);
	return 0;
}

int
main(int argc, char **argv)
{
	static struct foreground foreground;
	static struct bwrap bwrap = { .sandbox = &foreground.run.plan,
				      .command = &foreground.run.job.command };
	struct run *run = &foreground.run;
	struct result *result = &run->job.result;

	parent_note();
	report_at(LOG_WARNING);
	/* A caller that ignores it would have the kernel discard the command's status. */
	signal(SIGCHLD, SIG_DFL);
	foreground_init(&foreground, 0);
	if (prepare(&bwrap, argv + (argc > 0)) < 0 || launch(&bwrap, &foreground) < 0)
		job_refuse(&run->job);
	/* Without a limit to hold them to, the command's children may go on. */
	if (plan_has_limits(&run->plan) || result->outcome == OUTCOME_ERROR)
		run_destroy(run);

	/* A reader that has left must not change the exit status. */
	signal(SIGPIPE, SIG_IGN);
	if (result->outcome == OUTCOME_ERROR)
		result->exit_code = EXIT_FAILURE;
	else
		status_ended(&bwrap, result->exit_code);
	report_at(result->outcome == OUTCOME_EXITED ? LOG_WARNING : LOG_ERR);
	foreground_report(&foreground);
	return result->exit_code;
}
