#include <signal.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/bwrap/bwrap.h"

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
	plan_init(&bwrap->plan);
	bwrap->plan.uid = getuid();
	bwrap->plan.gid = getgid();
	bwrap->perms = bwrap->size = BWRAP_UNSET;
	FOR_EACH(fd, bwrap->fds)
		*fd = -1;
	environment_init(bwrap);
	return capabilities_init(plan_customise(&bwrap->plan));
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
	return status_prepare(bwrap);
}

int
main(int argc, char **argv)
{
	static struct bwrap bwrap;
	static struct result result;

	parent_note();
	report_at(LOG_WARNING);
	/* A caller that ignores it would have the kernel discard the command's status. */
	signal(SIGCHLD, SIG_DFL);
	if (prepare(&bwrap, argv + (argc > 0)) < 0)
		result_fail(&result);
	else
		launcher_run_custom(&bwrap.plan, bwrap.via, bwrap.closed, status_born, &bwrap,
				    &result);

	/* A reader that has left must not change the exit status. */
	signal(SIGPIPE, SIG_IGN);
	report_at(result.outcome == OUTCOME_EXITED ? LOG_WARNING : LOG_ERR);
	if (result.outcome == OUTCOME_ERROR)
		result.exit_code = EXIT_FAILURE;
	else
		status_ended(&bwrap, result.exit_code);
	launcher_wind_up(result.exit_code);
	if (result.message[0])
		say("%s", result.message);
	return result.exit_code;
}
