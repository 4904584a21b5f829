/* Lists of changes as a user sees them: by path, and without the directories on the way. */
#pragma once

#include "plan/result.h"
#include "workspace/change.h"

struct report {
	struct arena *arena;
	size_t paths_max;   /* in each list; 0 for as many as is sensible */
	const char *prefix; /* for each path, or NULL */
	struct result_changes lists;
	struct strings conflicts;
	size_t bytes;
};

/* Gives CHANGE_SKIPPED to those of a command's changes that cannot be undone. */
void report_mark_skipped(struct changes *list);

void report_changes(struct report *report, const struct changes *list);
void report_held(struct report *report, const struct changes *list);
