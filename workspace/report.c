#include "workspace/report.h"

/* Of all paths together. Those of a deep tree grow with the square of its depth. */
#define BYTES_MAX (256 << 20)
#define BYTES_PER_PATH 1024 /* the same, where their number is bounded */

void
report_mark_skipped(struct changes *list)
{
	FOR_EACH_IN(change, *list)
		if (file_is_skipped(change->before) || file_is_skipped(change->after) ||
		    file_is_unsaved(change->before))
			change->flags |= CHANGE_SKIPPED;
}

static void
add_path(struct report *report, struct strings *list, const char *path, size_t length)
{
	size_t most = report->paths_max ? report->paths_max * BYTES_PER_PATH : BYTES_MAX;

	if ((report->paths_max && list->count == report->paths_max) ||
	    report->bytes + length > most) {
		report->lists.truncated = true;
		return;
	}
	report->bytes += length;
	*ARENA_APPEND(report->arena, *list) =
		arena_printf(report->arena, "%s%s", report->prefix ?: "", *path ? path : ".");
}

/* A directory is named for its own mode, or if it has come or gone with nothing in it. */
static bool
is_news(const struct changes *list, const struct change *change)
{
	bool has_more = change + 1 < list->items + list->count && change[1].depth > change->depth;

	if (file_is_directory(change->before) && file_is_directory(change->after))
		return !file_alike(change->before, change->after);
	return !file_same(change->before, change->after) &&
	       (!has_more || (change->before && change->after));
}

static struct strings *
choose_list(struct report *report, const struct changes *list, const struct change *change)
{
	if (change->flags & CHANGE_CONFLICT)
		return &report->conflicts;
	if (change->flags & CHANGE_SKIPPED)
		return &report->lists.skipped;
	if (!is_news(list, change))
		return NULL;
	if (!change->before)
		return &report->lists.added;
	return change->after ? &report->lists.modified : &report->lists.deleted;
}

/* A skipped directory stands for all that is in it. */
void
report_changes(struct report *report, const struct changes *list)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };

	for (size_t at = 0; at < list->count;) {
		const struct change *change = &list->items[at];
		const char *path = change_path(&walk, change);
		struct strings *chosen = choose_list(report, list, change);

		if (chosen)
			add_path(report, chosen, path, walk.length);
		at = chosen == &report->lists.skipped ? changes_past(list, at) : at + 1;
	}
}

void
report_held(struct report *report, const struct changes *list)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };

	FOR_EACH_IN(change, *list) {
		const char *path = change_path(&walk, change);

		if (is_news(list, change))
			add_path(report, &report->lists.held, path, walk.length);
	}
}
