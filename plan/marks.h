/* What a session has met, as plain data. policy/marks.h keeps it on disk. */
#pragma once

#include "base/arena.h"

/* In place of a source's name, which is never empty: the session has held private data. */
#define MARK_PRIVATE ""

struct mark {
	const char *source;
	const char *time; /* as clock_timestamp() gives it */
	const char *by;   /* "a reply from HOST under [grant NAME]", for example */
};

/* The oldest first, and each source once. */
struct marks {
	struct mark *items;
	size_t count;
};

const struct mark *marks_find(const struct marks *marks, const char *source); /* or NULL */
const struct mark *marks_first_source(const struct marks *marks);             /* or NULL */

/* Copies it, unless the list has its source already. */
void marks_add(struct arena *arena, struct marks *marks, struct mark mark);
struct marks marks_copy(struct arena *arena, const struct marks *marks);

/* "met the source NAME at TIME (BY)", or "has held private data since TIME (BY)". */
const char *mark_describe(struct arena *arena, const struct mark *mark);
