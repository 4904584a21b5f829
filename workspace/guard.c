#include "workspace/guard.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "workspace/pattern.h"
#include "workspace/report.h"
#include "workspace/sync.h"

#define ARGV_BYTES 1024  /* that a record keeps */
#define PATHS_NAMED 5    /* in a message */
#define STEPS_IN_PART 16 /* of a background job's record */

/* Returns false if there is no such place. */
static bool
find_place(const struct guard *guard, int which, const char **directory, struct rules *rules)
{
	const struct plan_workspace *workspace = &guard->plan->workspace;

	*rules = (struct rules){ .git = workspace->git, .size = workspace->snapshot_size };
	*directory = which == 0 ? guard->plan->workdir : workspace->git_common;
	if (which == 0) {
		rules->snapshot = workspace->snapshot;
		rules->skip = workspace->snapshot ? workspace->skip : (struct strings){ 0 };
		rules->hold = workspace->hold;
		rules->git_common = workspace->git_common;
	}
	return *directory != NULL;
}

void
guard_init(struct guard *guard, const struct sandbox_plan *plan, const struct command_plan *command,
	   const char *id)
{
	*guard = (struct guard){ plan, command, id, .claim = strtoull(id, NULL, 16),
				 .claims = { -1, -1 } };
}

int
guard_claim(struct guard *guard)
{
	const char *directory;
	struct rules rules;

	for (int i = 0; i < GUARD_PLACES && find_place(guard, i, &directory, &rules); i++)
		TRY(guard->claims[i] = snapshots_claim(directory, guard->claim));
	return 0;
}

void
guard_free(struct guard *guard)
{
	if (!guard->plan)
		return;
	FOR_EACH(fd, guard->claims)
		fd_close(fd);
	guard->plan = NULL;
}

void
guard_add_news(struct arena *arena, struct guard_news *news, const char *format, ...)
{
	char text[ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	news->message = news->message ? arena_printf(arena, "%s %s", news->message, text)
				      : arena_copy(arena, text);
}

void
guard_add_failure(struct arena *arena, struct guard_news *news)
{
	news->failed = true;
	guard_add_news(arena, news,
		       "the check of what the command changed is not finished: %s The next run in "
		       "the work directory finishes it.",
		       error_text());
}

void
wire_guard_news(struct wire *wire, struct guard_news *news)
{
	struct result_changes *changes = &news->changes;

	wire_bool(wire, &changes->known);
	wire_strings(wire, &changes->added);
	wire_strings(wire, &changes->modified);
	wire_strings(wire, &changes->deleted);
	wire_strings(wire, &changes->skipped);
	wire_strings(wire, &changes->held);
	wire_bool(wire, &changes->truncated);
	wire_optional_text(wire, &news->message);
	wire_bool(wire, &news->failed);
}

static void
tell_held(struct arena *arena, struct guard_news *news, const char *whose, const char *id,
	  const struct result_changes *changes)
{
	const struct strings *held = &changes->held;
	const char *names = "";

	if (held->count == 0)
		return;
	for (size_t i = 0; i < MIN(held->count, PATHS_NAMED); i++)
		names = arena_printf(arena, "%s%s%.120s", names, i ? ", " : "", held->items[i]);
	guard_add_news(
		arena, news,
		"held %s changes to %s%s, which could run later, outside the sandbox. A person can "
		"read them with `osabox changes --held --diff %s`, and put them in place with "
		"`osabox accept %s`.",
		whose, names, held->count > PATHS_NAMED ? " and more" : "", id, id);
}

static int
report_record(struct snapshots *store, struct record *record, struct report *report)
{
	AUTO_CHANGES struct changes changes = { 0 }, held = { 0 };
	int status = steps_read(&record->steps, &store->pack, &store->arena, &changes, &held);

	if (status < 0)
		return snapshots_error(store, status);
	report_mark_skipped(&changes);
	report_changes(report, &changes);
	report_held(report, &held);
	return 0;
}

static int
tell_of_other(struct snapshots *store, struct record *record, const char *whose,
	      struct arena *arena, struct guard_news *news)
{
	struct report report = { .arena = &store->arena, .paths_max = RESULT_PATHS_MAX };

	TRY(report_record(store, record, &report));
	tell_held(arena, news, whose, record->id, &report.lists);
	return 0;
}

static int
finish_interrupted(struct snapshots *store, struct arena *arena, struct guard_news *news)
{
	struct records closed = { 0 };

	TRY(sync_interrupted(store, &closed));
	FOR_EACH_IN(record, closed)
		TRY(tell_of_other(store, record, "an interrupted run's", arena, news));
	return 0;
}

int
guard_catch_up(const char *workdir, struct arena *arena, struct guard_news *news)
{
	AUTO_SNAPSHOTS struct snapshots store = SNAPSHOTS_NONE;

	if (!snapshots_is_busy(workdir))
		return 0;
	TRY(snapshots_open(&store, workdir, true));
	return finish_interrupted(&store, arena, news);
}

static struct strings
bounded_argv(struct arena *arena, const struct strings *argv)
{
	struct strings kept = { 0 };
	size_t room = ARGV_BYTES;

	FOR_EACH_IN(argument, *argv) {
		size_t length = strnlen(*argument, room);

		*ARENA_APPEND(arena, kept) = arena_copy_bytes(arena, *argument, length);
		if (length + 1 >= room)
			break;
		room -= length + 1;
	}
	return kept;
}

/* The level's patterns, and one for each path that is hidden because a symlink leads to it. */
static struct strings
list_hidden(struct arena *arena, const struct sandbox_plan *plan, const char *directory)
{
	const struct strings given =
		same(directory, plan->workdir) ? plan->workspace.hide : (struct strings){ 0 };
	const struct patterns patterns = patterns_compile(arena, &given, 0);
	struct strings hidden = strings_copy(arena, &given);

	FOR_EACH_IN(step, plan->mounts) {
		const char *path;

		if (!(step->flags & PLAN_UNREADABLE) || !path_is_within(step->target, directory) ||
		    same(step->target, directory))
			continue;
		path = step->target + strlen(directory) + 1;
		if (!patterns_match_path(&patterns, path, false))
			strings_add(arena, &hidden, pattern_for_path(arena, path));
	}
	return hidden;
}

static struct record *
open_record(const struct guard *guard, struct snapshots *store, const struct rules *rules)
{
	struct record *record = ARENA_APPEND(&store->arena, store->head.open);

	*record = (struct record){
		.kind = RECORD_RUN,
		.id = guard->id,
		.time = arena_copy(&store->arena, clock_timestamp().text),
		.argv = bounded_argv(&store->arena, &guard->command->argv),
		.agent = guard->plan->origin.agent,
		.session = guard->plan->origin.session,
		.instance = guard->instance,
		.rules = *rules,
		.claim = guard->claim,
		.background = guard->background,
	};
	record->rules.hide = list_hidden(&store->arena, guard->plan, store->head.workdir);
	return record;
}

/*
 * Nothing of an open record can be dropped to make room, and a server may change a large file
 * between every two commands. So its changes are moved to a closed record, once `least` steps have
 * some. What was held stays, since the caller has been told to accept it by the job's id.
 */
static int
split_record(struct snapshots *store, size_t index, size_t least)
{
	struct record *job = &store->head.open.items[index], part = *job;
	struct steps holding = { 0 };
	char id[RESULT_ID_LENGTH + 1];

	part.steps = (struct steps){ 0 };
	FOR_EACH_IN(step, job->steps) {
		const struct extent none = { step->held.offset, 0 };

		if (step->changes.size > 0)
			*ARENA_APPEND(&store->arena, part.steps) =
				(struct step){ step->changes, none };
		if (step->held.size > 0)
			*ARENA_APPEND(&store->arena, holding) = (struct step){ none, step->held };
	}
	if (!job->background || part.steps.count < least)
		return 0;
	job->steps = holding;
	job->partial = true;
	result_make_id(id);
	part.id = arena_copy(&store->arena, id);
	job = ARENA_APPEND(&store->arena, store->head.open);
	*job = part;
	return snapshots_close_record(store, job, true);
}

static int
split_records(struct snapshots *store, size_t least)
{
	for (size_t i = 0; i < store->head.open.count; i++)
		TRY(split_record(store, i, least));
	return 0;
}

static int
begin_in(const struct guard *guard, const char *directory, struct sync *sync, struct arena *arena,
	 struct guard_news *news)
{
	struct snapshots *store = sync->store;

	TRY(snapshots_open(store, directory, true));
	TRY(finish_interrupted(store, arena, news));
	TRY(sync_tree(sync));
	if (sync->shortage == -EDQUOT) {
		TRY(split_records(store, 1));
		TRY(sync_tree(sync));
	}
	if (sync->has_held) {
		FOR_EACH_IN(record, store->head.open)
			TRY(tell_of_other(store, record, "a running job's", arena, news));
	}
	TRY(split_records(store, STEPS_IN_PART));
	if (sync->shortage == 0)
		open_record(guard, store, &sync->rules);
	TRY(snapshots_commit(store));
	return sync->shortage < 0 ? sync_explain_shortage(sync) : 0;
}

int
guard_begin(const struct guard *guard, struct progress progress, struct arena *arena,
	    struct guard_news *news)
{
	const char *directory;
	struct rules rules;

	for (int i = 0; i < GUARD_PLACES && find_place(guard, i, &directory, &rules); i++) {
		AUTO_SNAPSHOTS struct snapshots store = SNAPSHOTS_NONE;
		AUTO_SYNC struct sync sync = SYNC_FOR(&store, rules);

		sync.progress = progress;
		sync.must_fit = true;
		TRY(begin_in(guard, directory, &sync, arena, news));
	}
	return 0;
}

static struct record *
find_own(const struct guard *guard, const struct snapshots *store)
{
	FOR_EACH_IN(record, store->head.open)
		if (record->claim == guard->claim)
			return record;
	return NULL;
}

struct check {
	const struct guard *guard;
	enum guard_end end;
	const char *id;                     /* of the record that is closed */
	char next_id[RESULT_ID_LENGTH + 1]; /* for the record of the processes that are left */
	bool held_in_common;
	struct report report;
	struct guard_news *news;
};

/* A record with no `argv` is kept only if it has changes. */
static int
check_in(struct check *check, const char *directory, struct sync *sync)
{
	struct snapshots *store = sync->store;
	struct record *record;

	TRY(snapshots_open(store, directory, true));
	record = find_own(check->guard, store);
	if (!record && check->end == GUARD_NOT_STARTED)
		return 0;
	if (!record)
		return error_set(-ENOENT, "its record in %s has been removed.", store->path);
	if (check->end == GUARD_NOT_STARTED)
		record->argv.count = 0;
	check->id = arena_copy(check->report.arena, record->id);
	TRY(sync_tree(sync));
	TRY(report_record(store, record, &check->report));
	check->report.lists.truncated |= record->partial;
	/* `osabox accept` comes to the common directory by way of the worktree's record. */
	TRY(snapshots_close_record(store, record,
				   sync_is_worth_keeping(record) || check->held_in_common));
	if (check->end == GUARD_LEFT_PROCESSES) {
		record = open_record(check->guard, store, &sync->rules);
		record->id = check->next_id;
		record->argv.count = 0;
		record->background = true;
	}
	TRY(snapshots_commit(store));
	if (sync->shortage < 0) {
		sync_explain_shortage(sync);
		guard_add_news(check->report.arena, check->news,
			       "not all that it wrote was saved: %s", error_text());
	}
	return 0;
}

void
guard_check(const struct guard *guard, enum guard_end end, struct arena *arena,
	    struct guard_news *news)
{
	struct check check = { guard, end, guard->id, .report = { arena, RESULT_PATHS_MAX },
			       .news = news };
	const char *directory;
	struct rules rules;

	result_make_id(check.next_id);
	for (int i = GUARD_PLACES; i-- > 0;) {
		bool is_there = find_place(guard, i, &directory, &rules);
		AUTO_SNAPSHOTS struct snapshots store = SNAPSHOTS_NONE;
		AUTO_SYNC struct sync sync = SYNC_FOR(&store, rules);

		if (!is_there)
			continue;
		check.held_in_common = check.report.lists.held.count > 0;
		check.report.prefix = i == 0 ? NULL : arena_printf(arena, "%s/", directory);
		if (check_in(&check, directory, &sync) < 0 && end != GUARD_NOT_STARTED)
			guard_add_failure(arena, news);
	}
	news->changes = check.report.lists;
	news->changes.known =
		guard->plan->workspace.snapshot && end != GUARD_NOT_STARTED && !news->failed;
	tell_held(arena, news, same(check.id, guard->id) ? "the command's" : "a leftover process's",
		  check.id, &news->changes);
}
