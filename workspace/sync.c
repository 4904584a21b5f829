#include "workspace/sync.h"

#include <time.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "workspace/hold.h"
#include "workspace/pattern.h"
#include "workspace/restore.h"
#include "workspace/trim.h"

/* Taking a file out, or following a held symlink, can give another file a role. */
#define LOOKS_MAX 4

/* What the index and a list of changes take for one path, with an ordinary name. */
#define BYTES_PER_CHANGE 256

struct look {
	struct sync *sync;
	struct snapshots *store;
	uint64_t key;
	struct scan scan;
	bool is_watched; /* a record is open under these rules */
	struct changes found, held;
};

static bool
has_open_record(const struct snapshots *store, uint64_t key, bool foreground_only)
{
	FOR_EACH_IN(record, store->head.open)
		if (rules_key(&record->rules) == key && !(foreground_only && record->background))
			return true;
	return false;
}

/* Whether a command whose changes another index watches may have written here since `began`. */
static bool
has_busy_neighbour(const struct look *look, struct timespec began)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct snapshots_summaries stores = snapshots_list(&arena);
	const char *workdir = look->store->head.workdir;

	FOR_EACH_IN(other, stores) {
		bool is_recent = other->changed.tv_sec != began.tv_sec
					 ? other->changed.tv_sec > began.tv_sec
					 : other->changed.tv_nsec >= began.tv_nsec;

		if (!same(other->workdir, workdir) && (other->is_busy || is_recent) &&
		    (path_is_within(other->workdir, workdir) ||
		     path_is_within(workdir, other->workdir)))
			return true;
	}
	return look->store->head.open.count > 0;
}

/*
 * Such a command may have planted what we now take for a person's work. Its own check removes that,
 * and ours must not put it back. The mark lasts until a look with no such command about.
 */
static void
mark_untrusted(struct look *look, struct timespec began)
{
	int is_busy = -1;

	FOR_EACH_IN(change, look->found) {
		const struct file_state *before = change->before;
		struct file_state *after = change->after;
		bool was_untrusted = before && (before->flags & FILE_UNTRUSTED);

		if (!after || after->role == ROLE_NONE)
			continue;
		if (!was_untrusted && (look->is_watched || (before && file_alike(before, after) &&
							    before->role == after->role)))
			continue;
		if (!look->is_watched && is_busy < 0)
			is_busy = has_busy_neighbour(look, began);
		if (look->is_watched || is_busy)
			after->flags |= FILE_UNTRUSTED;
	}
}

static int
update_index(struct sync *sync, const struct changes *changes)
{
	changes_replace(&sync->index, changes_apply(&sync->index, changes));
	return snapshots_write_index(sync->store, rules_key(&sync->rules), &sync->index);
}

static uint64_t
room_left(const struct look *look)
{
	uint64_t used = snapshots_usage(look->store) + look->found.count * BYTES_PER_CHANGE;

	return look->sync->rules.size - MIN(look->sync->rules.size, used);
}

/* What a person has replaced is needed no more, and so the index lets go of it first. */
static int
make_room(struct look *look, uint64_t bytes)
{
	const struct changes none = { 0 };
	const struct trim trim = { look->sync->rules.size,
				   bytes + look->found.count * BYTES_PER_CHANGE, look->key,
				   look->is_watched ? &look->found : &none };

	if (room_left(look) > bytes || look->sync->keeps_records)
		return 0;
	if (!look->is_watched)
		TRY(update_index(look->sync, &look->found));
	return snapshots_trim(look->store, &trim);
}

/* If the disk is full, what was being added is left unsaved. */
static int
save_some(struct look *look, struct saving *saving)
{
	struct pack *pack = &look->store->pack;
	uint64_t start = pack->end;
	int status = scan_save(&look->scan, &look->found, saving);

	if (status == 0)
		return 0;
	pack_truncate(pack, start);
	FOR_EACH_IN(change, look->found)
		if (change->after && change->after->content >= start)
			change->after->content = CONTENT_NONE;
	look->sync->shortage = status;
	return status == -EINTR ? error_set(status, "the snapshot was interrupted.") : 0;
}

/* Files with a role go first, so that a large file cannot crowd them out. */
static int
save(struct look *look)
{
	struct sync *sync = look->sync;
	struct saving saving = { true, .total = scan_unsaved_bytes(&look->found),
				 .progress = sync->progress };
	int status = make_room(look, saving.total);

	saving.room = room_left(look);
	if (sync->must_fit && !look->is_watched && saving.total > saving.room) {
		TRY(status);
		changes_replace(&sync->index, changes_apply(&sync->index, &look->found));
		sync->shortage = -EDQUOT;
		return sync_explain_shortage(sync);
	}
	TRY(save_some(look, &saving));
	saving.only_roles = false;
	TRY(save_some(look, &saving));
	if (saving.is_short && sync->shortage == 0)
		sync->shortage = -EDQUOT;
	return 0;
}

static int
write_step(struct snapshots *store, const struct changes *changes, const struct changes *held,
	   struct step *step)
{
	int status = pack_add_changes(&store->pack, changes, &step->changes);

	if (status == 0)
		status = pack_add_changes(&store->pack, held, &step->held);
	return status < 0 ? snapshots_error(store, status) : 0;
}

/* Nothing tells whose a change is, so each command that was running gets it. */
static int
file_step(struct look *look)
{
	struct snapshots *store = look->store;
	bool in_foreground = has_open_record(store, look->key, true);
	struct step step;

	changes_prune(&look->found, change_is_real);
	if (!look->sync->rules.snapshot)
		look->found.count = 0;
	if (look->found.count == 0 && look->held.count == 0)
		return 0;
	TRY(write_step(store, &look->found, &look->held, &step));
	FOR_EACH_IN(record, store->head.open)
		if (rules_key(&record->rules) == look->key && record->background != in_foreground)
			*ARENA_APPEND(&store->arena, record->steps) = step;
	return 0;
}

/* Held files are stored before they leave the tree. If they cannot be, they leave it anyway. */
static int
file_and_hold(struct look *look)
{
	struct sync *sync = look->sync;
	int status, restored;

	hold_split(&look->store->pack, &look->store->arena, &look->found, &look->held);
	status = update_index(sync, &look->found);
	if (status == 0)
		status = file_step(look);
	if (look->held.count == 0)
		return status;
	if (status == 0)
		status = snapshots_commit(look->store);
	sync->has_held = true;
	changes_invert(&look->held);
	restored = restore(sync->top, sync->notes, &look->store->pack, &look->held,
			   RESTORE_AT_ANY_COST);
	return status < 0 ? status : restored;
}

static bool
same_strings(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (!same(a->items[i], b->items[i]))
			return false;
	return a->count == b->count;
}

/* Returns 1 if they have changed, so that the roles in the index are out of date. */
static int
follow_links(struct look *look)
{
	struct snapshots *store = look->store;
	struct strings links = { 0 };

	TRY(hold_find_links(&store->pack, &store->arena, store->head.workdir, &look->sync->rules,
			    &look->sync->index, &links));
	if (same_strings(&links, &look->scan.links))
		return 0;
	snapshots_find_index(store, look->key)->links = links;
	return 1;
}

/* Returns 1 if there is reason to look again. */
static int
take_look(struct look *look, bool is_last)
{
	struct sync *sync = look->sync;
	struct timespec began;

	clock_gettime(CLOCK_REALTIME_COARSE, &began);
	TRY(scan_compare(&look->scan, &sync->index, &look->found));
	if (look->found.count > 0) {
		TRY(save(look));
		mark_untrusted(look, began);
	}
	if (look->is_watched) {
		TRY(look->found.count > 0 ? file_and_hold(look) : 0);
		return look->held.count > 0;
	}
	if (look->found.count > 0 || !snapshots_find_index(look->store, look->key))
		TRY(update_index(sync, &look->found));
	return rules_hold(&sync->rules) && !is_last ? follow_links(look) : 0;
}

/* For new rules any index will do as a start, and spares the bytes that it has saved. */
static int
load(struct sync *sync)
{
	struct snapshots *store = sync->store;
	const struct snapshots_index *which = snapshots_find_index(store, rules_key(&sync->rules));

	sync->top = fd_open(AT_FDCWD, store->head.workdir, O_PATH | O_DIRECTORY, 0,
			    RESOLVE_NO_SYMLINKS);
	if (sync->top < 0)
		return error_set(sync->top, "cannot open the work directory %s: %m.",
				 store->head.workdir);
	sync->notes = fd_open(store->directory, "modes", O_RDWR | O_CREAT | O_APPEND, 0600, 0);
	if (!which) {
		FOR_EACH_IN(other, store->head.indexes)
			if (!which || other->size > which->size)
				which = other;
	}
	return which ? snapshots_read_index(store, which, &store->arena, &sync->index) : 0;
}

static struct look
new_look(struct sync *sync)
{
	struct snapshots *store = sync->store;
	uint64_t key = rules_key(&sync->rules);
	const struct snapshots_index *which = snapshots_find_index(store, key);

	return (struct look){ sync,
			      store,
			      key,
			      { store->head.workdir, sync->top, sync->notes, &sync->rules,
				which ? which->links : (struct strings){ 0 }, &store->pack,
				&store->arena },
			      .is_watched = has_open_record(store, key, false) };
}

int
sync_tree(struct sync *sync)
{
	int status = sync->top < 0 ? load(sync) : 0;

	TRY(status);
	sync->shortage = 0;
	for (int looks = 1; looks <= LOOKS_MAX; looks++) {
		struct look look = new_look(sync);

		status = take_look(&look, looks == LOOKS_MAX);
		changes_free(&look.found);
		changes_free(&look.held);
		if (status <= 0)
			return status;
	}
	return 0;
}

void
sync_free(struct sync *sync)
{
	fd_close(&sync->top);
	fd_close(&sync->notes);
	changes_free(&sync->index);
}

int
sync_explain_shortage(const struct sync *sync)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	AUTO_FREE char *largest = NULL;
	uint64_t most = 0, sum = 0;

	if (sync->shortage != -EDQUOT)
		return snapshots_error(sync->store, sync->shortage);
	FOR_EACH_IN(entry, sync->index) { /* by the names at the top, which is what one skips */
		change_path(&walk, entry);
		sum = (entry->depth == 1 ? 0 : sum) +
		      (file_has_bytes(entry->after) && !file_is_skipped(entry->after)
			       ? entry->after->size
			       : 0);
		if (sum > most) {
			most = sum;
			free(largest);
			largest = must(strndup(walk.text + 1, strcspn(walk.text + 1, "/")));
		}
	}
	return error_set(
		-EDQUOT,
		"a snapshot of the work directory does not fit the snapshot_size of %s. The "
		"largest part is %s, with %s MiB. In the level, name what need not be kept "
		"in `snapshot_skip`, or raise `snapshot_size`.",
		units_size(sync->rules.size).text, largest ?: ".",
		units_count(howmany(most, 1 << 20)).text);
}

static bool
is_on_link(const struct change *change)
{
	return change->flags & CHANGE_PRIVATE;
}

/*
 * Takes what the index's new held symlinks lead to for a person's work, and leaves all other
 * changes for a look that holds them. Returns 1 if there was such a symlink.
 */
static int
adopt_targets(struct look *look)
{
	struct snapshots *store = look->store;
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	struct strings all = { 0 }, added = { 0 };

	TRY(hold_find_links(&store->pack, &store->arena, store->head.workdir, &look->sync->rules,
			    &look->sync->index, &all));
	FOR_EACH_IN(link, all) {
		if (!strings_contain(&look->scan.links, *link)) {
			*ARENA_APPEND(&store->arena, look->scan.links) = *link;
			*ARENA_APPEND(&store->arena, added) = *link;
		}
	}
	if (added.count == 0)
		return 0;
	TRY(scan_compare(&look->scan, &look->sync->index, &look->found));
	FOR_EACH_IN(change, look->found) {
		const char *path = pattern_for_path(&store->arena, change_path(&walk, change));

		FOR_EACH_IN(link, added)
			if (path_is_within(path, *link) || path_is_within(*link, path))
				change->flags |= CHANGE_PRIVATE;
	}
	changes_prune(&look->found, is_on_link);
	TRY(save(look));
	TRY(update_index(look->sync, &look->found));
	snapshots_find_index(store, look->key)->links = look->scan.links;
	return 1;
}

/* While a job runs, no look comes in which follow_links() could find a symlink that we have made.
 */
static int
adopt_links(struct sync *sync)
{
	int status = rules_hold(&sync->rules) && sync->store->head.open.count > 1;

	for (int looks = 0; status > 0 && looks < LOOKS_MAX; looks++) {
		struct look look = new_look(sync);

		status = adopt_targets(&look);
		changes_free(&look.found);
	}
	return MIN(status, 0);
}

int
sync_add(struct sync *sync, struct record *record, const struct changes *changes)
{
	struct step step;

	TRY(update_index(sync, changes));
	TRY(write_step(sync->store, changes, &(struct changes){ 0 }, &step));
	*ARENA_APPEND(&sync->store->arena, record->steps) = step;
	return adopt_links(sync);
}

bool
sync_is_worth_keeping(const struct record *record)
{
	return record->steps.count > 0 || record->kind != RECORD_RUN ||
	       (record->rules.snapshot && record->argv.count > 0);
}

int
sync_interrupted(struct snapshots *store, struct records *closed)
{
	struct records *open = &store->head.open;
	bool found = false;

	for (size_t i = 0; i < open->count;) {
		struct record *record = &open->items[i];
		AUTO_SYNC struct sync sync = SYNC_FOR(store, record->rules);

		if (snapshots_is_claimed(store, record->claim)) {
			i++;
			continue;
		}
		TRY(sync_tree(&sync));
		found = record->interrupted = true;
		if (closed)
			*ARENA_APPEND(&store->arena, *closed) = *record;
		TRY(snapshots_close_record(store, record, sync_is_worth_keeping(record)));
	}
	return found ? snapshots_commit(store) : 0;
}
