#include "workspace/record.h"

#include "base/error.h"
#include "base/hash.h"

static uint64_t
hash_strings(uint64_t hash, const struct strings *list)
{
	FOR_EACH_IN(text, *list)
		hash = hash_text(hash, *text);
	return hash_text(hash, "");
}

uint64_t
rules_key(const struct rules *rules)
{
	const uint8_t switches[] = { rules->snapshot, rules->git };
	uint64_t hash = hash_bytes(HASH_START, switches, sizeof(switches));

	hash = hash_strings(hash_strings(hash, &rules->skip), &rules->hold);
	return hash_text(hash, rules->git_common ?: "");
}

void
wire_extent(struct wire *wire, struct extent *extent)
{
	wire_u64(wire, &extent->offset);
	wire_u64(wire, &extent->size);
}

static void
wire_rules(struct wire *wire, struct rules *rules)
{
	wire_bool(wire, &rules->snapshot);
	wire_bool(wire, &rules->git);
	wire_strings(wire, &rules->skip);
	wire_strings(wire, &rules->hold);
	wire_optional_text(wire, &rules->git_common);
	wire_u64(wire, &rules->size);
}

void
wire_record(struct wire *wire, struct record *record)
{
	WIRE_ENUM(wire, &record->kind, RECORD_KIND_COUNT);
	wire_text(wire, &record->id);
	wire_text(wire, &record->time);
	wire_strings(wire, &record->argv);
	wire_optional_text(wire, &record->agent);
	wire_optional_text(wire, &record->session);
	wire_optional_text(wire, &record->instance);
	wire_optional_text(wire, &record->of);
	wire_rules(wire, &record->rules);
	wire_u64(wire, &record->claim);
	wire_bool(wire, &record->background);
	wire_bool(wire, &record->partial);
	wire_bool(wire, &record->interrupted);
	WIRE_LIST(wire, record->steps);
	FOR_EACH_IN(step, record->steps) {
		wire_extent(wire, &step->changes);
		wire_extent(wire, &step->held);
	}
	wire_extent(wire, &record->previous);
}

void
wire_record_additions(struct wire *wire, struct record *record)
{
	wire_strings(wire, &record->rules.hide);
}

/* The pack grows with time, and a step's `changes` has an offset even if it is empty. */
static int
compare_steps(const void *a, const void *b)
{
	uint64_t left = ((const struct step *)a)->changes.offset;
	uint64_t right = ((const struct step *)b)->changes.offset;

	return (left > right) - (left < right);
}

/* Commands that ran at the same time share steps, which count once. */
int
steps_read(struct steps *steps, const struct pack *pack, struct arena *arena,
	   struct changes *changes, struct changes *held)
{
	AUTO_CHANGES struct changes list = { 0 };

	if (steps->count > 1)
		qsort(steps->items, steps->count, sizeof(*steps->items), compare_steps);
	FOR_EACH_IN(step, *steps) {
		if (step > steps->items && compare_steps(step - 1, step) == 0)
			continue;
		TRY(pack_read_changes(pack, step->changes, arena, &list));
		if (list.count > 0)
			changes_compose(changes, &list);
		TRY(pack_read_changes(pack, step->held, arena, &list));
		if (list.count > 0)
			changes_overlay(held, &list);
	}
	changes_prune(changes, change_is_real);
	return 0;
}
