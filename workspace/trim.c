#include "workspace/trim.h"

#include <poll.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/error.h"

#define CUT_KEYS_MAX 512
#define READERS_WAIT_MS 2000
#define READERS_POLL_MS 20

/* Bytes of the pack that are in use. Age 0 must stay; age N belongs to the Nth newest record. */
struct use {
	struct extent extent;
	size_t age;
};

struct uses {
	struct arena arena;
	struct use *items;
	size_t count;
};

static void
count_extent(struct uses *uses, struct extent extent, size_t age)
{
	if (extent.offset >= PACK_START && extent.size > 0)
		*ARENA_APPEND(&uses->arena, *uses) = (struct use){ extent, age };
}

static void
count_changes(struct uses *uses, const struct changes *list, size_t age)
{
	FOR_EACH_IN(change, *list) {
		if (change->before)
			count_extent(uses, file_extent(change->before), age);
		if (change->after)
			count_extent(uses, file_extent(change->after), age);
	}
}

static int
count_steps(struct uses *uses, const struct snapshots *store, const struct record *record,
	    size_t age)
{
	FOR_EACH_IN(step, record->steps) {
		const struct extent lists[] = { step->changes, step->held };

		FOR_EACH(extent, lists) {
			AUTO_ARENA struct arena arena = { 0 };
			AUTO_CHANGES struct changes list = { 0 };
			int status = pack_read_changes(&store->pack, *extent, &arena, &list);

			if (status < 0)
				return snapshots_error(store, status);
			count_extent(uses, *extent, age);
			count_changes(uses, &list, age);
		}
	}
	return 0;
}

static int
compare_uses(const void *a, const void *b)
{
	const struct use *left = a, *right = b;

	if (left->extent.offset != right->extent.offset)
		return left->extent.offset < right->extent.offset ? -1 : 1;
	return (left->age > right->age) - (left->age < right->age);
}

/* Leaves each extent once, in the pack's order, with the least of its ages. */
static int
list_uses(struct uses *uses, const struct snapshots *store, const struct records *closed)
{
	struct extent place = store->head.last;
	size_t age = 0, kept = 0;

	FOR_EACH_IN(which, store->head.indexes) {
		AUTO_ARENA struct arena arena = { 0 };
		AUTO_CHANGES struct changes index = { 0 };

		TRY(snapshots_read_index(store, which, &arena, &index));
		count_changes(uses, &index, 0);
	}
	FOR_EACH_IN(record, store->head.open)
		TRY(count_steps(uses, store, record, 0));
	FOR_EACH_IN(record, *closed) {
		count_extent(uses, place, ++age);
		TRY(count_steps(uses, store, record, age));
		place = record->previous;
	}
	if (uses->count > 0)
		qsort(uses->items, uses->count, sizeof(*uses->items), compare_uses);
	FOR_EACH_IN(use, *uses)
		if (kept == 0 || uses->items[kept - 1].extent.offset != use->extent.offset)
			uses->items[kept++] = *use;
	uses->count = kept;
	return 0;
}

static void
drop_idle_indexes(struct snapshots_head *head, uint64_t key)
{
	size_t kept = 0;

	FOR_EACH_IN(index, head->indexes) {
		bool in_use = index->key == key;

		FOR_EACH_IN(record, head->open)
			in_use |= rules_key(&record->rules) == index->key;
		if (in_use)
			head->indexes.items[kept++] = *index;
	}
	head->indexes.count = kept;
}

/* Records may fill half of the room that is left, so that the next trim is some way off. */
static size_t
count_kept(const struct uses *uses, size_t records, uint64_t room)
{
	AUTO_FREE uint64_t *bytes = must(calloc(records + 1, sizeof(*bytes)));
	size_t kept = 0;

	FOR_EACH_IN(use, *uses)
		bytes[use->age] += use->extent.size;
	if (bytes[0] > room)
		return records;
	room -= bytes[0];
	for (uint64_t used = 0; kept < records; kept++) {
		used += bytes[kept + 1];
		if (used > (kept == 0 ? room : room / 2))
			break;
	}
	return kept;
}

static void
note_cut(struct snapshots *store, struct strings *cut, const char *key)
{
	if (key && cut->count < CUT_KEYS_MAX && !strings_contain(cut, key))
		strings_add(&store->arena, cut, key);
}

static void
drop_records(struct snapshots *store, const struct records *closed, size_t kept)
{
	struct snapshots_head *head = &store->head;
	struct strings cut = { 0 };

	if (kept == closed->count)
		return;
	head->oldest = (kept == 0 ? head->last : closed->items[kept - 1].previous).offset + 1;
	for (size_t i = kept; i < closed->count; i++) {
		note_cut(store, &cut, record_session_key(&closed->items[i]));
		note_cut(store, &cut, record_name_key(&store->arena, &closed->items[i]));
	}
	FOR_EACH_IN(key, head->cut)
		note_cut(store, &cut, *key);
	head->cut = cut;
}

static int
punch_gaps(struct pack *pack, const struct uses *uses, size_t kept)
{
	uint64_t from = 0;

	FOR_EACH_IN(use, *uses) {
		if (use->age > kept)
			continue;
		if (use->extent.offset > from)
			TRY(pack_punch(pack, (struct extent){ from, use->extent.offset - from }));
		from = use->extent.offset + use->extent.size;
	}
	return pack->end > from ? pack_punch(pack, (struct extent){ from, pack->end - from }) : 0;
}

static int
drop_and_punch(struct snapshots *store, const struct trim *trim)
{
	struct uses uses = { 0 };
	struct records closed = { 0 };
	uint64_t taken = trim->wanted;
	size_t kept;
	int status;

	drop_idle_indexes(&store->head, trim->key);
	FOR_EACH_IN(index, store->head.indexes)
		taken += index->size;
	TRY(snapshots_read_records(store, &closed));
	count_changes(&uses, trim->unfiled, 0);
	status = list_uses(&uses, store, &closed);
	if (status == 0) {
		kept = taken > trim->bound ? closed.count
					   : count_kept(&uses, closed.count, trim->bound - taken);
		drop_records(store, &closed, kept);
		status = snapshots_commit(store);
	}
	if (status == 0) {
		status = punch_gaps(&store->pack, &uses, kept);
		if (status < 0)
			snapshots_error(store, status);
	}
	arena_free(&uses.arena);
	return status;
}

/* A reader may be waiting for its pager, for any time: see snapshots_release(). */
int
snapshots_trim(struct snapshots *store, const struct trim *trim)
{
	uint64_t deadline = clock_deadline(READERS_WAIT_MS);
	int status;

	while (flock(store->pack.fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		if (clock_now_ms() >= deadline)
			return error_set(-EBUSY,
					 "cannot drop old snapshots to make room, since `osabox "
					 "changes --diff` is still reading them. Close its pager.");
		poll(NULL, 0, READERS_POLL_MS);
	}
	status = drop_and_punch(store, trim);
	flock(store->pack.fd, LOCK_UN);
	return status;
}
