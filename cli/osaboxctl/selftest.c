/* osaboxctl selftest: every attempt at every level, as a table. */
#include "selftest/selftest.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "cli/print.h"

struct options {
	struct strings levels;
	bool require_all_blocked, json;
};

static const char *const verdict_names[] = {
	[VERDICT_BLOCKED] = "blocked",
	[VERDICT_INCONCLUSIVE] = "inconclusive",
	[VERDICT_ESCAPED] = "escaped",
};

static const struct option_row rows[] = {
	{ "--level", "NAME", OPTION_LIST, offsetof(struct options, levels),
	  "try only this level; may be repeated" },
	{ "--require-all-blocked", NULL, OPTION_SWITCH,
	  offsetof(struct options, require_all_blocked), "exit with 1 on any other verdict" },
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct options, json), "print JSON" },
};
static const struct option_table table =
	OPTION_TABLE("osaboxctl selftest", "", rows, "every level of the policy is tried",
		     "osaboxctl selftest --level strict --require-all-blocked");

static void
print_cells(const struct selftest *selftest)
{
	AUTO_JSON json_t *list = must(json_array());

	FOR_EACH_IN(cell, selftest->cells) {
		const char *reason = cell->finding.reason[0] ? cell->finding.reason : NULL;

		json_array_append_new(
			list, must(json_pack("{ss so ss so}", "attempt", cell->attempt, "level",
					     json_from_text(cell->level), "verdict",
					     verdict_names[cell->finding.verdict], "reason",
					     json_from_text(reason))));
	}
	json_dumpf(list, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

static void
print_table(const struct selftest *selftest)
{
	struct table verdicts = { selftest->arena, .least_width = strlen("inconclusive") };

	table_add_heading(&verdicts, "attempt");
	FOR_EACH_IN(level, selftest->levels)
		table_add_heading(&verdicts, level->name);
	FOR_EACH_IN(cell, selftest->cells) {
		if (verdicts.cells.count % verdicts.columns == 0)
			table_add(&verdicts, cell->attempt);
		table_add(&verdicts, verdict_names[cell->finding.verdict]);
	}
	table_print(&verdicts);
	putchar('\n');
	FOR_EACH_IN(cell, selftest->cells) {
		AUTO_FREE char *reason = text_escape(cell->finding.reason);

		if (cell->finding.verdict != VERDICT_BLOCKED)
			printf("%s at %s: %s\n", cell->attempt, cell->level, reason);
	}
}

static int
report(const struct selftest *selftest, const struct options *options)
{
	size_t totals[COUNT_OF(verdict_names)] = { 0 };

	FOR_EACH_IN(cell, selftest->cells)
		totals[cell->finding.verdict]++;
	if (options->json) {
		print_cells(selftest);
	} else {
		print_table(selftest);
		printf("%zu blocked, %zu escaped, %zu inconclusive\n", totals[VERDICT_BLOCKED],
		       totals[VERDICT_ESCAPED], totals[VERDICT_INCONCLUSIVE]);
	}
	if (options->require_all_blocked && totals[VERDICT_BLOCKED] < selftest->cells.count)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

int
selftest_command(const struct global_options *global, int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	struct selftest selftest = { .arena = &arena, .policy = &policy };
	struct options options = { 0 };

	if (options_parse_all(&table, argc, argv, &arena, &options) < 0)
		return print_error(EXIT_USAGE);
	if (policy_load(global->policy, &policy) < 0)
		return print_error(EXIT_FAILURE);
	if (selftest_choose_levels(&selftest, &options.levels) < 0)
		return print_error(EXIT_USAGE);
	return selftest_run(&selftest) < 0 ? print_error(EXIT_FAILURE)
					   : report(&selftest, &options);
}
