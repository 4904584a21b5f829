/*
 * osaboxctl selftest: every attempt at every level, as a table.
 *
 *     osaboxctl ─┬─ judge ── osabox-probe                        (the control)
 *                ├─ judge ── osabox run ── init ── osabox-probe  (once for each level)
 *                ...
 */
#include <stdio.h>
#include <unistd.h>

#include "base/places.h"
#include "base/text.h"
#include "cli/osaboxctl/commands.h"
#include "cli/selftest/schedule.h"
#include "plan/json.h"

#define NAME_WIDTH 20
#define VERDICT_WIDTH 12

struct selftest {
	struct arena arena;
	struct strings level_names;
	bool require_all_blocked, json;

	struct {
		struct policy_level *items;
		size_t count;
	} levels;
	struct {
		struct cell *items; /* by attempt, then by level */
		size_t count;
	} cells;
};

struct cell {
	const char *attempt, *level;
	struct finding finding;
};

static const char *const verdict_names[] = {
	[VERDICT_BLOCKED] = "blocked",
	[VERDICT_INCONCLUSIVE] = "inconclusive",
	[VERDICT_ESCAPED] = "escaped",
};

static const struct option_row rows[] = {
	{ "--level", "NAME", OPTION_LIST, offsetof(struct selftest, level_names),
	  "try only this level; may be repeated" },
	{ "--require-all-blocked", NULL, OPTION_SWITCH,
	  offsetof(struct selftest, require_all_blocked), "exit with 1 on any other verdict" },
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct selftest, json), "print JSON" },
};
static const struct option_table table = OPTION_TABLE("osaboxctl selftest", "", rows);

static void
add_level(struct selftest *selftest, const struct policy_level *level)
{
	FOR_EACH_IN(chosen, selftest->levels)
		if (same(chosen->name, level->name))
			return;
	*ARENA_APPEND(&selftest->arena, selftest->levels) = *level;
}

static bool
has_row(const struct policy *policy, const struct policy_level *level)
{
	FOR_EACH_IN(row, policy->rows)
		if (same(row->level, level->name))
			return true;
	return false;
}

static int
choose_levels(struct selftest *selftest, const struct policy *policy)
{
	FOR_EACH_IN(name, selftest->level_names) {
		const struct policy_level *level;

		TRY(policy_find_level(policy, *name, &level));
		add_level(selftest, level);
	}
	FOR_EACH_IN(level, policy->levels)
		if (selftest->level_names.count == 0 && (level->rung > 0 || has_row(policy, level)))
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
	added = ARENA_APPEND(&selftest->arena, selftest->cells);
	*added = (struct cell){ .attempt = attempt, .level = level };
	return added;
}

/* A trial whose control failed proves nothing, whatever happened at the level. */
static void
record(struct selftest *selftest, const struct job *job, const struct job *control)
{
	for (size_t i = 0; i < job->batch->count; i++) {
		struct cell *cell =
			find_cell(selftest, job->batch->items[i]->attempt, job->level->name);
		const struct job *witness =
			control->findings[i].verdict == VERDICT_ESCAPED ? job : control;

		if (witness->findings[i].verdict > cell->finding.verdict)
			cell->finding = witness->findings[i];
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

static int
try_all(struct selftest *selftest, const struct policy *policy)
{
	struct batch *batches =
		arena_alloc(&selftest->arena, attempts_trial_count * sizeof(*batches));
	size_t controls = make_batches(batches), levels = selftest->levels.count;
	size_t count = controls * (1 + levels);
	struct job *jobs = arena_alloc(&selftest->arena, count * sizeof(*jobs));
	struct stage stage = { .policy = policy };

	TRY(find_program(&selftest->arena, "osabox", &stage.osabox));
	TRY(find_program(&selftest->arena, "osaboxctl", &stage.osaboxctl));
	TRY(find_program(&selftest->arena, "osabox-probe", &stage.probe));
	for (size_t i = 0; i < count; i++) {
		jobs[i].batch = &batches[i % controls];
		jobs[i].level = i < controls ? NULL : &selftest->levels.items[i / controls - 1];
	}
	TRY(schedule_run(&stage, jobs, count));
	for (size_t i = 0; i < attempts_trial_count; i++)
		FOR_EACH_IN(level, selftest->levels)
			find_cell(selftest, attempts_trials[i].attempt, level->name);
	for (size_t i = controls; i < count; i++)
		record(selftest, &jobs[i], &jobs[i % controls]);
	return 0;
}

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
report(const struct selftest *selftest)
{
	size_t totals[COUNT_OF(verdict_names)] = { 0 };

	FOR_EACH_IN(cell, selftest->cells)
		totals[cell->finding.verdict]++;
	if (selftest->json) {
		print_json(selftest);
	} else {
		print_table(selftest);
		printf("%zu blocked, %zu escaped, %zu inconclusive\n", totals[VERDICT_BLOCKED],
		       totals[VERDICT_ESCAPED], totals[VERDICT_INCONCLUSIVE]);
	}
	if (selftest->require_all_blocked && totals[VERDICT_BLOCKED] < selftest->cells.count)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int
fail(int status)
{
	say("%s", error_text());
	return status;
}

static int
run(struct selftest *selftest, const struct policy *policy)
{
	if (choose_levels(selftest, policy) < 0)
		return fail(EXIT_USAGE);
	return try_all(selftest, policy) < 0 ? fail(EXIT_FAILURE) : report(selftest);
}

int
selftest_command(const struct global_options *global, int argc, char **argv)
{
	struct selftest selftest = { 0 };
	struct policy policy;
	int status;

	if (options_parse_all(&table, argc, argv, &selftest.arena, &selftest) < 0) {
		status = fail(EXIT_USAGE);
	} else if (policy_load(global->policy, &policy) < 0) {
		status = fail(EXIT_FAILURE);
	} else {
		status = run(&selftest, &policy);
		policy_free(&policy);
	}
	arena_free(&selftest.arena);
	return status;
}
