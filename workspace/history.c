#include "workspace/history.h"

#include "base/clock.h"
#include "base/fd.h"
#include "workspace/merge.h"
#include "workspace/report.h"
#include "workspace/restore.h"
#include "workspace/selection.h"
#include "workspace/sync.h"

static const char *const kind_names[RECORD_KIND_COUNT] = {
	[RECORD_RUN] = "run",
	[RECORD_UNDO] = "undo",
	[RECORD_ACCEPT] = "accept",
};

/* Such a record's changes are all to held files, which are kept even in a skipped directory. */
static bool
is_of_held_files(const struct record *record)
{
	return record->kind == RECORD_ACCEPT || !record->rules.snapshot;
}

static int
describe_record(struct selection *selection, struct record *record, json_t *runs)
{
	AUTO_CHANGES struct changes changes = { 0 }, held = { 0 };
	AUTO_ARENA struct arena arena = { 0 };
	struct report report = { .arena = &arena };
	const struct result_changes *lists = &report.lists;

	TRY(selection_read(selection, record, &changes, &held));
	if (!is_of_held_files(record))
		report_mark_skipped(&changes);
	report_changes(&report, &changes);
	report_held(&report, &held);
	return json_array_append_new(
		runs,
		json_pack("{ss ss ss so so so so sI sI sI sI}", "id", record->id, "kind",
			  kind_names[record->kind], "time", record->time, "argv",
			  json_from_strings(&record->argv), "session",
			  json_from_text(record->session), "agent", json_from_text(record->agent),
			  "of", json_from_text(record->of), "added", (json_int_t)lists->added.count,
			  "modified", (json_int_t)lists->modified.count, "deleted",
			  (json_int_t)lists->deleted.count, "held", (json_int_t)lists->held.count));
}

int
history_list(const struct history_query *query, json_t **reply)
{
	AUTO_SELECTION struct selection selection = SELECTION_NONE;
	AUTO_JSON json_t *runs = must(json_array());
	int status = selection_open(&selection, query, query->directory);

	if (status != -ENOENT)
		TRY(status);
	for (size_t i = selection.all.count; i-- > 0;) {
		struct record *record = &selection.all.items[i];

		if (sync_is_worth_keeping(record) &&
		    (!query->session || (record->session && same(record->session, query->session))))
			TRY(describe_record(&selection, record, runs));
	}
	*reply = json_pack(
		"{so sO}", "workdir",
		json_from_text(status == 0 ? selection.store.head.workdir : query->directory),
		"runs", runs);
	return 0;
}

/* Leaves in the list only what the query's paths select. */
static void
narrow(const struct selection *selection, struct changes *list)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };

	FOR_EACH_IN(change, *list) {
		if (!merge_selects(&selection->paths, change_path(&walk, change))) {
			change->after = change->before;
			change->flags &= ~CHANGE_SKIPPED;
		}
	}
	changes_prune(list, change_is_real);
}

/* What waits in a linked worktree's common directory is named by its absolute path. */
static int
find_common(struct selection *common, const struct history_query *query,
	    const struct selection *selection, struct report *report)
{
	int status = selection_find_common(common, query, selection);

	if (status == 0)
		report->prefix = arena_printf(report->arena, "%s/", common->store.head.workdir);
	return status == -ENOENT ? 0 : status;
}

/*
 * A common directory has no snapshot: other worktrees write it meanwhile, and an undo would take
 * their commits away too.
 */
static void
report_common_as_skipped(const struct selection *selection, struct report *report)
{
	const struct record *newest = selection->newest;

	if (newest->rules.git_common && selection->paths.count == 0 &&
	    (newest->rules.snapshot || newest->kind == RECORD_ACCEPT) &&
	    (newest->kind != RECORD_UNDO || selection->is_session))
		strings_add(report->arena, &report->lists.skipped, newest->rules.git_common);
}

static json_t *
reply_with(const struct selection *selection, const struct report *report, const char *id)
{
	json_t *reply = json_from_changes(&report->lists);

	json_object_update_new(reply, json_pack("{so so so}", "id", json_from_text(id), "workdir",
						json_from_text(selection->store.head.workdir),
						"held", json_from_strings(&report->lists.held)));
	json_object_set_new(reply, "earlier", json_boolean(selection->has_earlier));
	return reply;
}

int
history_changes(const struct history_query *query, json_t **reply)
{
	AUTO_SELECTION struct selection selection = SELECTION_NONE, common = SELECTION_NONE;
	struct report report = { .arena = &selection.store.arena, .paths_max = query->paths_max };

	TRY(selection_find(&selection, query, query->held ? FOR_HELD : FOR_CHANGES));
	narrow(&selection, &selection.changes);
	narrow(&selection, &selection.held);
	if (selection.is_session || !is_of_held_files(selection.newest))
		report_mark_skipped(&selection.changes);
	report_changes(&report, &selection.changes);
	report_common_as_skipped(&selection, &report);
	report_held(&report, &selection.held);
	TRY(find_common(&common, query, &selection, &report));
	narrow(&common, &common.held);
	report_held(&report, &common.held);
	*reply =
		reply_with(&selection, &report, selection.is_session ? NULL : selection.newest->id);
	json_object_set_new(*reply, "session", json_from_text(selection.newest->session));
	return 0;
}

/* An undo or an accept, in one store. */
struct action {
	const struct history_query *query;
	struct selection *selection;
	enum record_kind kind;
	const char *id;
	struct changes *wanted;
	struct report *report;
	bool was_needed;
};

static const char *
subject_of(const struct selection *selection)
{
	return selection->is_session ? selection->newest->session : selection->newest->id;
}

/* The last record, if it is an interrupted try at the same. */
static const struct record *
find_interrupted(const struct action *action)
{
	const struct record *last = action->selection->all.items;

	return last->interrupted && last->kind == action->kind &&
			       same(last->of, subject_of(action->selection))
		       ? last
		       : NULL;
}

static struct record *
open_record(const struct action *action, const struct record *interrupted)
{
	struct snapshots *store = &action->selection->store;
	const struct record *subject = action->selection->newest;
	struct record *record = ARENA_APPEND(&store->arena, store->head.open);

	*record = (struct record){
		.kind = action->kind,
		.id = action->id,
		.time = arena_copy(&store->arena, clock_timestamp().text),
		.agent = action->kind == RECORD_UNDO ? subject->agent : NULL,
		.session = subject->session,
		.instance = subject->instance,
		.of = subject_of(action->selection),
		.rules = subject->rules,
		.claim = strtoull(action->id, NULL, 16),
	};
	if (interrupted) {
		FOR_EACH_IN(step, interrupted->steps)
			*ARENA_APPEND(&store->arena, record->steps) = *step;
	}
	return record;
}

static bool
differs(const struct change *change)
{
	return !file_same(change->before, change->after);
}

/* What is about to be replaced must be in the store, or this could not be undone. */
static int
check_saved(const struct sync *sync, const struct changes *list)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };

	FOR_EACH_IN(change, *list) {
		const char *path = change_path(&walk, change);

		if (!differs(change) || !file_is_unsaved(change->before))
			continue;
		if (sync->shortage < 0)
			sync_explain_shortage(sync);
		return error_set(
			-ENOSPC,
			"%.400s would be lost for good, since %s With --force it is replaced "
			"all the same.",
			path, sync->shortage < 0 ? error_text() : "it cannot be read.");
	}
	return 0;
}

/*
 * The record is open on disk while the tree changes, so a crash leaves what was done to be found
 * as a command's changes are. The last look holds what a restored file has given a role.
 */
static int
carry_out(struct action *action, struct sync *sync, struct changes *list)
{
	struct snapshots *store = sync->store;
	struct record *record = open_record(action, find_interrupted(action));
	AUTO_CLOSE int claim = snapshots_claim(store->head.workdir, record->claim);
	AUTO_CHANGES struct changes done = { 0 };

	TRY(claim);
	TRY(snapshots_commit(store));
	if (restore(sync->top, sync->notes, &store->pack, list, RESTORE_CAREFULLY) < 0)
		return error_set(-EIO, "%s Put that right, and give the same command again.",
				 error_text());
	record->partial = action->query->paths.count > 0;
	FOR_EACH_IN(change, *list) {
		record->partial |= (change->flags & CHANGE_CONFLICT) != 0;
		if (change->after && differs(change)) /* a person has asked for it */
			change->after->flags &= ~FILE_UNTRUSTED;
		changes_add(&done, *change);
	}
	changes_prune(&done, differs);
	TRY(sync_add(sync, record, &done));
	TRY(sync_tree(sync));
	return snapshots_close_record(store, record, true);
}

static int
act(struct action *action)
{
	struct selection *selection = action->selection;
	struct snapshots *store = &selection->store;
	AUTO_SYNC struct sync sync = SYNC_FOR(store, selection->newest->rules);
	AUTO_CHANGES struct changes list = { 0 };
	const struct merge merge = {
		.pack = &store->pack,
		.arena = &store->arena,
		.paths = selection->paths,
		.began = selection->began ?: "",
		.force = action->query->force,
		.resumes = find_interrupted(action) != NULL,
		.is_held = action->kind == RECORD_ACCEPT ||
			   (!selection->is_session && is_of_held_files(selection->newest)),
	};
	bool is_needed = merge.resumes;

	sync.keeps_records = true;
	TRY(sync_tree(&sync));
	selection_mark_hidden(selection, action->query, &sync.index);
	list = merge_changes(&merge, action->wanted, &sync.index);
	FOR_EACH_IN(change, list)
		is_needed |= differs(change) && (!file_is_directory(change->before) ||
						 !file_alike(change->before, change->after));
	if (!merge.force)
		TRY(check_saved(&sync, &list));
	if (is_needed)
		TRY(carry_out(action, &sync, &list));
	action->was_needed |= is_needed;
	report_changes(action->report, &list);
	return snapshots_commit(store);
}

static int
check_paths(const struct selection *selection, const struct changes *list, const char *what)
{
	FOR_EACH_IN(path, selection->paths) {
		AUTO_CHANGE_PATH struct change_path walk = { 0 };
		bool found = **path == '/' || !**path;

		FOR_EACH_IN(change, *list)
			found |= same(change_path(&walk, change), *path);
		if (!found)
			return error_set(
				-ENOENT,
				"%s has no %s at %.400s. `osabox changes` lists those it has.",
				subject_of(selection), what, *path);
	}
	return 0;
}

static json_t *
reply_for_action(const struct selection *selection, const struct action *action)
{
	json_t *reply =
		reply_with(selection, action->report, action->was_needed ? action->id : NULL);

	json_object_del(reply, "held");
	json_object_update_new(reply, json_pack("{so so}", "of",
						json_from_text(subject_of(selection)), "conflicts",
						json_from_strings(&action->report->conflicts)));
	return reply;
}

static int
check_undoable(const struct selection *selection, const struct history_query *query)
{
	const struct record *newest = selection->newest;

	if (!newest->rules.snapshot && (newest->kind == RECORD_RUN || selection->is_session))
		return error_set(-EINVAL,
				 "%s ran with no snapshot, so it cannot be undone. Give --snapshot "
				 "next time.",
				 subject_of(selection));
	if (selection->is_cut && !query->force)
		return error_set(-ERANGE,
				 "the first commands of the session %s have been dropped, to keep "
				 "within snapshot_size. Undo the others by their ids, or all at "
				 "once with `osabox undo` and --force.",
				 newest->session);
	return check_paths(selection, &selection->changes, "change");
}

/* A job that is still running has changed more than its record shows so far. */
static int
find_up_to_date(struct selection *selection, const struct history_query *query)
{
	TRY(selection_find(selection, query, FOR_UNDO));
	if (selection->is_open) {
		AUTO_SYNC struct sync sync = SYNC_FOR(&selection->store, selection->newest->rules);

		TRY(sync_tree(&sync));
		TRY(snapshots_commit(&selection->store));
		selection_free(selection);
		TRY(selection_find(selection, query, FOR_UNDO));
	}
	return 0;
}

int
history_undo(const struct history_query *query, json_t **reply)
{
	AUTO_SELECTION struct selection selection = SELECTION_NONE;
	struct report report = { .arena = &selection.store.arena, .paths_max = query->paths_max };
	char id[RESULT_ID_LENGTH + 1];
	struct action action = { query,   &selection, RECORD_UNDO, id, &selection.changes,
				 &report, false };

	TRY(find_up_to_date(&selection, query));
	TRY(check_undoable(&selection, query));
	result_make_id(id);
	changes_invert(&selection.changes);
	TRY(act(&action));
	report_common_as_skipped(&selection, &report);
	*reply = reply_for_action(&selection, &action);
	return 0;
}

int
history_accept(const struct history_query *query, json_t **reply)
{
	AUTO_SELECTION struct selection selection = SELECTION_NONE, common = SELECTION_NONE;
	struct report report = { .arena = &selection.store.arena, .paths_max = query->paths_max };
	char id[RESULT_ID_LENGTH + 1];
	struct action action = { query,           &selection, RECORD_ACCEPT, id,
				 &selection.held, &report,    false };

	TRY(selection_find(&selection, query, FOR_HELD));
	TRY(check_paths(&selection, &selection.held, "held change"));
	result_make_id(id);
	TRY(act(&action));
	TRY(find_common(&common, query, &selection, &report));
	if (common.newest) {
		action.selection = &common;
		action.wanted = &common.held;
		TRY(act(&action));
	}
	*reply = reply_for_action(&selection, &action);
	return 0;
}

static int
read_version(const struct snapshots *store, struct arena *arena, const struct file_state *file,
	     struct history_version *version)
{
	char *bytes = "";
	int status = file_has_bytes(file)
			     ? pack_read(&store->pack, file_extent(file), arena, &bytes)
			     : 0;

	*version = file_has_bytes(file) ? (struct history_version){ file->mode, bytes, file->size }
					: (struct history_version){ 0, bytes, 0 };
	return status < 0 ? snapshots_error(store, status) : 0;
}

static int
visit_list(struct selection *selection, bool held, const char *prefix,
	   struct history_visitor visitor)
{
	struct changes *list = held ? &selection->held : &selection->changes;
	AUTO_CHANGE_PATH struct change_path walk = { 0 };

	narrow(selection, list);
	if (!held && !is_of_held_files(selection->newest))
		report_mark_skipped(list);
	FOR_EACH_IN(change, *list) {
		AUTO_ARENA struct arena arena = { 0 };
		const char *path = change_path(&walk, change);
		struct history_version before, after;

		if ((change->flags & CHANGE_SKIPPED) || file_alike(change->before, change->after) ||
		    (!file_has_bytes(change->before) && !file_has_bytes(change->after)) ||
		    file_is_unsaved(change->before) || file_is_unsaved(change->after))
			continue;
		TRY(read_version(&selection->store, &arena, change->before, &before));
		TRY(read_version(&selection->store, &arena, change->after, &after));
		TRY(visitor.visit(visitor.context, arena_printf(&arena, "%s%s", prefix, path),
				  &before, &after));
	}
	return 0;
}

/* The visitor may wait for a pager, so no command is kept waiting for the store meanwhile. */
int
history_visit(const struct history_query *query, bool held, struct history_visitor visitor)
{
	AUTO_SELECTION struct selection selection = SELECTION_NONE, common = SELECTION_NONE;
	struct report report = { .arena = &selection.store.arena };

	TRY(selection_find(&selection, query, held ? FOR_HELD : FOR_CHANGES));
	snapshots_release(&selection.store);
	if (held)
		TRY(find_common(&common, query, &selection, &report));
	if (common.newest)
		snapshots_release(&common.store);
	TRY(visit_list(&selection, held, "", visitor));
	return common.newest ? visit_list(&common, held, report.prefix, visitor) : 0;
}
