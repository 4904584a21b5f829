#include "workspace/selection.h"

#include "base/error.h"
#include "base/path.h"
#include "workspace/merge.h"
#include "workspace/pattern.h"
#include "workspace/sync.h"

void
selection_free(struct selection *selection)
{
	changes_free(&selection->changes);
	changes_free(&selection->held);
	snapshots_close(&selection->store);
	*selection = SELECTION_NONE;
}

static int
open_exactly(struct selection *selection, const struct history_query *query, const char *workdir)
{
	struct snapshots *store = &selection->store;
	struct records closed = { 0 };

	selection_free(selection);
	TRY(snapshots_open(store, workdir, false));
	if (access(workdir, F_OK) == 0)
		TRY(sync_interrupted(store, NULL));
	TRY(snapshots_read_records(store, &closed));
	for (size_t i = 0; i < closed.count + store->head.open.count; i++) {
		const struct record *record = i < closed.count
						      ? &closed.items[i]
						      : &store->head.open.items[i - closed.count];

		if (record->agent || !query->agents_only)
			*ARENA_APPEND(&store->arena, selection->all) = *record;
		if (record->kind == RECORD_ACCEPT)
			*ARENA_APPEND(&store->arena, selection->accepts) = *record;
	}
	return 0;
}

int
selection_open(struct selection *selection, const struct history_query *query,
	       const char *directory)
{
	AUTO_FREE char *path = realpath(directory, NULL);
	int status = -ENOENT;

	for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
		if ((status = open_exactly(selection, query, path)) != -ENOENT)
			break;
	return status;
}

static bool
is_open(const struct selection *selection, const struct record *record)
{
	FOR_EACH_IN(open, selection->store.head.open)
		if (open->id == record->id)
			return true;
	return false;
}

static bool
same_text(const char *a, const char *b)
{
	return a && b && same(a, b);
}

/* Makes no change of each that an accept after the step has put in place. */
static int
drop_accepted(struct selection *selection, const struct step *step, struct changes *held)
{
	FOR_EACH_IN(record, selection->accepts) {
		AUTO_CHANGES struct changes accepted = { 0 }, unused = { 0 };
		struct change_pairs pairs = { .lists = { held, &accepted } };

		if (held->count == 0 || record->steps.count == 0 ||
		    record->steps.items[record->steps.count - 1].changes.offset <
			    step->changes.offset)
			continue;
		TRY(steps_read(&record->steps, &selection->store.pack, &selection->store.arena,
			       &accepted, &unused));
		for (struct change *a, *b; changes_next_pair(&pairs, &a, &b);)
			if (a && b && file_alike(a->after, b->after) &&
			    (a->after ? !file_is_directory(a->after) || !b->before
				      : file_alike(a->before, b->before)))
				a->before = a->after;
	}
	return 0;
}

/* The steps are in order. */
static int
read_waiting(struct selection *selection, const struct steps *steps, struct changes *held)
{
	struct snapshots *store = &selection->store;
	AUTO_CHANGES struct changes list = { 0 };

	FOR_EACH_IN(step, *steps) {
		TRY(pack_read_changes(&store->pack, step->held, &store->arena, &list));
		TRY(drop_accepted(selection, step, &list));
		if (list.count > 0)
			changes_overlay(held, &list);
	}
	changes_prune(held, change_is_real);
	return 0;
}

static int
read_steps(struct selection *selection, struct steps *steps, struct changes *changes,
	   struct changes *held)
{
	struct snapshots *store = &selection->store;
	int status = steps_read(steps, &store->pack, &store->arena, changes, held);

	if (status == 0)
		status = read_waiting(selection, steps, held);
	return status < 0 ? snapshots_error(store, status) : 0;
}

int
selection_read(struct selection *selection, struct record *record, struct changes *changes,
	       struct changes *held)
{
	return read_steps(selection, &record->steps, changes, held);
}

static bool
has_waiting(struct selection *selection, struct record *record)
{
	AUTO_CHANGES struct changes changes = { 0 }, held = { 0 };
	bool has_held = false;

	FOR_EACH_IN(step, record->steps)
		has_held |= step->held.size > 0;
	return has_held && selection_read(selection, record, &changes, &held) == 0 &&
	       held.count > 0;
}

static bool
can_be_last(struct selection *selection, struct record *record, enum purpose purpose)
{
	bool is_unfinished = record->kind != RECORD_RUN && (record->partial || record->interrupted);

	if (purpose == FOR_HELD)
		return !is_unfinished && has_waiting(selection, record);
	if (is_open(selection, record) || (record->background && record->steps.count == 0))
		return false;
	return purpose == FOR_CHANGES ||
	       (!is_unfinished && (record->rules.snapshot || record->kind != RECORD_RUN));
}

/* After an undo that was left unfinished, the next is of the same run, however old that is. */
static int
find_unfinished(struct selection *selection)
{
	const struct record *last = selection->all.items;

	FOR_EACH_IN(record, selection->all) {
		if (same(record->id, last->of)) {
			selection->newest = record;
			return 0;
		}
	}
	return error_set(-EINVAL,
			 "the last undo, of %s, is incomplete. Name the run or the --session to "
			 "undo: see `osabox history`.",
			 last->of);
}

static int
find_newest(struct selection *selection, const struct history_query *query, enum purpose purpose)
{
	const struct record *last = selection->all.items;

	if (purpose == FOR_UNDO && !query->run && !query->session && last &&
	    last->kind == RECORD_UNDO && (last->partial || last->interrupted))
		return find_unfinished(selection);
	FOR_EACH_IN(record, selection->all) {
		if ((query->session && !same_text(record->session, query->session)) ||
		    (query->run && (!*query->run || !starts_with(record->id, query->run))) ||
		    (!query->run && !query->session && !can_be_last(selection, record, purpose)))
			continue;
		if (selection->newest)
			return error_set(
				-EINVAL,
				"more than one run's id begins with \"%.80s\". Give more of it.",
				query->run);
		selection->newest = record;
		if (!query->run)
			break;
	}
	return selection->newest ? 0 : -ENOENT;
}

static int
take_paths(struct selection *selection, const struct history_query *query, bool skips_others)
{
	struct arena *arena = &selection->store.arena;
	const char *workdir = selection->store.head.workdir;

	FOR_EACH_IN(given, query->paths) {
		const char *path = path_normalize(arena, workdir, *given);
		const char *common = selection->newest->rules.git_common;

		if (path_is_within(path, workdir))
			path += strlen(workdir) + !same(path, workdir);
		else if (!skips_others && !(common && path_is_within(path, common)))
			return error_set(-EINVAL, "%.400s is outside the work directory %s.",
					 *given, workdir);
		strings_add(arena, &selection->paths, path);
	}
	return 0;
}

/* Of sessions that have had the same name, the query means the last, unless it has `since`. */
static bool
is_of_session(const struct record *record, const struct record *newest, const char *since)
{
	if (since)
		return same_text(record->session, newest->session) &&
		       strcmp(record->time, since) >= 0;
	return same_text(record_session_key(record), record_session_key(newest));
}

/* Records are dropped oldest first, so with one from before `since` none after it has gone. */
static void
note_what_is_missing(struct selection *selection, const char *since)
{
	const struct strings *cut = &selection->store.head.cut;
	bool has_older = false;

	FOR_EACH_IN(record, selection->all) {
		if (is_of_session(record, selection->newest, since))
			selection->is_cut |= strings_contain(cut, record_session_key(record));
		else
			selection->has_earlier |=
				same_text(record->session, selection->newest->session);
		has_older |=
			since && strcmp(record->time, since) < 0 && !is_open(selection, record);
	}
	selection->is_cut |=
		since && !has_older &&
		strings_contain(cut, record_name_key(&selection->store.arena, selection->newest));
}

/* A command cannot reach a hidden file, so a change to one is likely to be a person's. */
void
selection_mark_hidden(const struct selection *selection, const struct history_query *query,
		      struct changes *list)
{
	AUTO_ARENA struct arena arena = { 0 };
	const struct patterns patterns =
		patterns_compile(&arena, &selection->newest->rules.hide, 0);
	struct pattern_match *matches; /* by depth */

	if (!query->spares_hidden || patterns.count == 0 || list->count == 0)
		return;
	matches = arena_alloc(&arena, list->count * sizeof(*matches));
	matches[0].inside = patterns_top(&patterns, &arena);
	for (struct change *change = list->items + 1; change < list->items + list->count;
	     change++) {
		struct pattern_match *match = &matches[change->depth];

		*match = match[-1];
		if (!match->matched)
			*match = patterns_match(&patterns, &arena, match->inside, change->name,
						file_is_directory(change->before) ||
							file_is_directory(change->after));
		if (match->matched)
			change->flags |= CHANGE_SKIPPED;
	}
}

static int
gather(struct selection *selection, const struct history_query *query)
{
	const struct record *newest = selection->newest;
	struct steps steps = { 0 };

	selection->is_session = query->session && !query->run;
	if (selection->is_session)
		note_what_is_missing(selection, query->since);
	FOR_EACH_IN(record, selection->all) {
		if (selection->is_session ? !is_of_session(record, newest, query->since)
					  : record != newest)
			continue;
		selection->is_open |= is_open(selection, record);
		if (!selection->began || strcmp(record->time, selection->began) < 0)
			selection->began = record->time;
		FOR_EACH_IN(step, record->steps)
			*ARENA_APPEND(&selection->store.arena, steps) = *step;
	}
	TRY(read_steps(selection, &steps, &selection->changes, &selection->held));
	selection_mark_hidden(selection, query, &selection->changes);
	selection_mark_hidden(selection, query, &selection->held);
	return 0;
}

static int
compare_summaries(const void *a, const void *b)
{
	const struct timespec *left = &((const struct snapshots_summary *)a)->changed;
	const struct timespec *right = &((const struct snapshots_summary *)b)->changed;

	if (left->tv_sec != right->tv_sec)
		return left->tv_sec > right->tv_sec ? -1 : 1;
	return (left->tv_nsec < right->tv_nsec) - (left->tv_nsec > right->tv_nsec);
}

/* The stores that were used last come first, and a common directory's after its worktree's. */
static int
find_anywhere(struct selection *selection, const struct history_query *query, enum purpose purpose)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct snapshots_summaries stores = snapshots_list(&arena);

	if (stores.count > 1)
		qsort(stores.items, stores.count, sizeof(*stores.items), compare_summaries);
	for (int pass = 0; pass < 2; pass++) {
		FOR_EACH_IN(store, stores) {
			int status = open_exactly(selection, query, store->workdir);

			if (status < 0 ||
			    (status = find_newest(selection, query, purpose)) == -ENOENT)
				continue;
			if (status < 0 || pass > 0 || selection->newest->rules.snapshot ||
			    selection->newest->rules.git_common)
				return status;
		}
	}
	return -ENOENT;
}

/* What a linked worktree's command has had held may all be in the common directory. */
static int
find_worktrees_last(struct selection *selection, const struct history_query *query)
{
	AUTO_SELECTION struct selection common = SELECTION_NONE;

	FOR_EACH_IN(record, selection->all) {
		if (record->kind != RECORD_RUN || !record->rules.git_common)
			continue;
		if (common.all.count == 0)
			TRY(open_exactly(&common, query, record->rules.git_common));
		FOR_EACH_IN(other, common.all) {
			if (same(other->id, record->id) && has_waiting(&common, other)) {
				selection->newest = record;
				return 0;
			}
		}
	}
	return -ENOENT;
}

static int
explain_absence(const struct history_query *query, enum purpose purpose)
{
	if (query->run || query->session)
		return error_set(
			-ENOENT,
			"there is no record of the %s \"%.80s\". Only commands under "
			"--snapshot, or with a held change, leave one: see `osabox history`.",
			query->run ? "run" : "session", query->run ? query->run : query->session);
	if (purpose == FOR_HELD)
		return error_set(-ENOENT, "no held change is waiting in %s.",
				 query->directory ?: "");
	return error_set(
		-ENOENT,
		"no command has run with a snapshot in %s. Give --snapshot to `osabox run`, "
		"or set `snapshot` in the level.",
		query->directory ?: "");
}

int
selection_find(struct selection *selection, const struct history_query *query, enum purpose purpose)
{
	int status =
		query->directory ? selection_open(selection, query, query->directory) : -ENOENT;

	if (!query->directory && !query->run && !query->session)
		return error_set(-EINVAL, "name a run, a session or a work directory.");
	if (status == 0)
		status = find_newest(selection, query, purpose);
	if (status == -ENOENT && purpose == FOR_HELD && !query->run && !query->session)
		status = find_worktrees_last(selection, query);
	if (status == -ENOENT && (query->run || query->session))
		status = find_anywhere(selection, query, purpose);
	if (status == -ENOENT)
		return explain_absence(query, purpose);
	TRY(status);
	TRY(take_paths(selection, query, false));
	return gather(selection, query);
}

int
selection_find_common(struct selection *selection, const struct history_query *query,
		      const struct selection *other)
{
	const char *common = other->newest->rules.git_common;
	struct history_query narrowed = *query;

	if (!common)
		return -ENOENT;
	narrowed.run = other->is_session ? NULL : other->newest->id;
	narrowed.paths = (struct strings){ 0 };
	TRY(open_exactly(selection, query, common));
	TRY(find_newest(selection, &narrowed, FOR_HELD));
	FOR_EACH_IN(path, query->paths)
		*ARENA_APPEND(&selection->store.arena, narrowed.paths) =
			path_normalize(&selection->store.arena, other->store.head.workdir, *path);
	TRY(take_paths(selection, &narrowed, true));
	return gather(selection, &narrowed);
}
