/* osaboxctl selftest: every attempt at every level, as a table. */
#include "selftest/selftest.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "plan/json.h"

#define NAME_WIDTH 20
#define VERDICT_WIDTH 12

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
static const struct option_table table = OPTION_TABLE("osaboxctl selftest", "", rows);

static void
print_json(const struct selftest *selftest)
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
print_column(const struct selftest *selftest, size_t column, const char *text)
{
	size_t width = MAX(strlen(selftest->levels.items[column].name), VERDICT_WIDTH);

	if (column + 1 < selftest->levels.count)
		printf("  %-*s", (int)width, text);
	else
		printf("  %s\n", text);
}

static void
print_table(const struct selftest *selftest)
{
	size_t column = 0;

	printf("%-*s", NAME_WIDTH, "attempt");
	for (size_t i = 0; i < selftest->levels.count; i++)
		print_column(selftest, i, selftest->levels.items[i].name);
	FOR_EACH_IN(cell, selftest->cells) {
		if (column == 0)
			printf("%-*s", NAME_WIDTH, cell->attempt);
		print_column(selftest, column, verdict_names[cell->finding.verdict]);
		column = column + 1 < selftest->levels.count ? column + 1 : 0;
	}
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
		print_json(selftest);
	} else {
		print_table(selftest);
		printf("%zu blocked, %zu escaped, %zu inconclusive\n", totals[VERDICT_BLOCKED],
		       totals[VERDICT_ESCAPED], totals[VERDICT_INCONCLUSIVE]);
	}
	if (options->require_all_blocked && totals[VERDICT_BLOCKED] < selftest->cells.count)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int
fail(int status)
{
	say("%s", error_text());
	return status;
}

int
selftest_command(const struct global_options *global, int argc, char **argv)
{
	AUTO_ARENA struct arena arena = { 0 };
	__attribute__((cleanup(policy_free))) struct policy policy = { 0 };
	struct selftest selftest = { .arena = &arena, .policy = &policy };
	struct options options = { 0 };

	if (options_parse_all(&table, argc, argv, &arena, &options) < 0)
		return fail(EXIT_USAGE);
	if (policy_load(global->policy, &policy) < 0)
		return fail(EXIT_FAILURE);
	if (selftest_choose_levels(&selftest, &options.levels) < 0)
		return fail(EXIT_USAGE);
	return selftest_run(&selftest) < 0 ? fail(EXIT_FAILURE) : report(&selftest, &options);
}
