/* osaboxctl kill: cancels a live run or session, and waits until it has gone. */
#include <unistd.h>

#include "cli/osaboxctl/commands.h"
#include "cli/print.h"
#include "run/live.h"

struct kill_options {
	const char *id;
	bool json;
};

static const struct option_row rows[] = {
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct kill_options, json),
	  "print the run's whole id and its owner's uid" },
};
static const struct option_table table = OPTION_TABLE(
	"osaboxctl kill", "ID", rows, "only your own runs can be ended, unless you are root",
	"osaboxctl kill 3f9c2a71");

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
	TRY(live_kill(runs.items));
	report = must(json_pack("{ss sI}", "id", runs.items->id, "uid",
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
