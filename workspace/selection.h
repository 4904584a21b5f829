/* Finding the records that a query means, and what they changed. */
#pragma once

#include "workspace/query.h"
#include "workspace/snapshots.h"

/* It decides which record is "the last one". */
enum purpose {
	FOR_CHANGES,
	FOR_UNDO,
	FOR_HELD,
};

struct selection {
	struct snapshots store;
	struct records all;          /* that the query may see, the newest first */
	struct records accepts;      /* whether it may see them or not */
	const struct record *newest; /* of those that it means */
	const char *began;           /* the time of the oldest */
	bool is_session, is_open;
	bool is_cut;          /* its session's first records may have been dropped */
	bool has_earlier;     /* an earlier session of that name has records, which it leaves out */
	struct strings paths; /* the query's, relative to the work directory */
	struct changes changes;
	struct changes held; /* and not accepted since */
};

#define SELECTION_NONE ((struct selection){ .store = SNAPSHOTS_NONE })

/* Opens the nearest store at or above `directory`. -ENOENT, with no message, if there is none. */
int selection_open(struct selection *selection, const struct history_query *query,
		   const char *directory);

int selection_find(struct selection *selection, const struct history_query *query,
		   enum purpose purpose);

/* The same records in the store of `other`'s common directory. -ENOENT if it has none of them. */
int selection_find_common(struct selection *selection, const struct history_query *query,
			  const struct selection *other);

/* Gives CHANGE_SKIPPED to each entry that the query must spare. */
void selection_mark_hidden(const struct selection *selection, const struct history_query *query,
			   struct changes *list);

/* Reads one record's lists. */
int selection_read(struct selection *selection, struct record *record, struct changes *changes,
		   struct changes *held);

void selection_free(struct selection *selection);

#define AUTO_SELECTION __attribute__((cleanup(selection_free)))
