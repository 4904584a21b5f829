/* osaboxctl kill: cancels a live run, and waits until it has gone. */
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/osaboxctl/commands.h"
#include "cli/osaboxctl/live.h"
#include "cli/osaboxctl/print.h"
#include "cli/osaboxctl/usage.h"

#define PATIENCE_MS 10000
#define WAKE_AFTER_MS 300
#define INTERVAL_MS 10

struct kill_options {
	const char *id;
	bool json;
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct kill_options, json),
	  "print the run's whole id and its owner's uid" },
};
static const struct option_table table = OPTION_TABLE("osaboxctl kill", "ID", rows);

/* A suspended supervisor hears nothing. Its pid may have passed on, but not to another user. */
static void
wake(const struct ucred *supervisor)
{
	AUTO_CLOSE int process = usage_open_process(supervisor->pid, supervisor->uid);

	if (process >= 0)
		syscall(SYS_pidfd_send_signal, process, SIGCONT, NULL, 0);
}

/* A request waits in the listener's queue even when we have hung up. */
static int
end_run(const struct live_run *run)
{
	uint64_t began_at = clock_now_ms();
	bool woken = false;

	while (clock_now_ms() < began_at + PATIENCE_MS) {
		AUTO_CLOSE int fd = live_call(run, REGISTRY_KILL);

		if (fd == -ECONNREFUSED)
			return 0;
		if (fd < 0 && fd != -EAGAIN)
			return error_set(fd, "cannot call run %s: %m.", run->id.text);
		if (!woken && clock_now_ms() >= began_at + WAKE_AFTER_MS) {
			wake(&run->supervisor);
			woken = true;
		}
		usleep(INTERVAL_MS * 1000);
	}
	return error_set(-ETIMEDOUT,
			 "run %s has not ended after %d seconds. Its supervisor is process %d: "
			 "SIGKILL to that ends the run, and leaves no line in the log.",
			 run->id.text, PATIENCE_MS / 1000, run->supervisor.pid);
}

static int
kill_run(const struct kill_options *options)
{
	AUTO_LIVE struct live_runs runs = { 0 };
	AUTO_JSON json_t *report = NULL;

	TRY(live_find(options->id, &runs));
	if (runs.count == 0)
		return error_set(-ESRCH,
				 "no live run%s has an id that starts with \"%s\". "
				 "See `osaboxctl ps`.",
				 geteuid() == 0 ? "" : " of yours", options->id);
	if (runs.count > 1)
		return error_set(-EINVAL,
				 "%zu runs have an id that starts with \"%s\". Give more of it.",
				 runs.count, options->id);
	TRY(end_run(runs.items));
	report = must(json_pack("{ss sI}", "id", runs.items->id.text, "uid",
				(json_int_t)runs.items->supervisor.uid));
	if (options->json)
		print_json(report);
	return 0;
}

/* Options may stand on either side of the id. */
static int
understand(struct kill_options *options, int argc, char **argv)
{
	int next = options_parse(&table, argc, argv, NULL, options);

	TRY(next);
	if (next == argc || !argv[next][0])
		return error_set(-EINVAL, "kill needs the id of a run. See `osaboxctl ps`.");
	options->id = argv[next];
	return options_parse_all(&table, argc - next, argv + next, NULL, options);
}

int
kill_command(UNUSED const struct global_options *global, int argc, char **argv)
{
	struct kill_options options = { 0 };
	bool understood = understand(&options, argc, argv) >= 0;

	if (understood && kill_run(&options) == 0)
		return EXIT_SUCCESS;
	say("%s", error_text());
	return understood ? EXIT_FAILURE : EXIT_USAGE;
}
