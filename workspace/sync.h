/*
 * Bringing a store up to date with its work directory. What has changed is put down to the open
 * records, and its held part is taken out of the tree. With no record open, it is a person's work.
 */
#pragma once

#include "workspace/scan.h"
#include "workspace/snapshots.h"

struct sync {
	struct snapshots *store;
	struct rules rules;
	struct progress progress;
	bool must_fit;      /* fail early if the bytes would pass the bound */
	bool keeps_records; /* drop none to make room: the caller is working with them */

	/* The rest is filled in. */
	int top;   /* the work directory */
	int notes; /* see tree_open_with_notes(); negative if there was no room for it */
	struct changes index;
	int shortage; /* why some bytes are unsaved: -EDQUOT for the bound, or the disk's error */
	bool has_held;
};

#define SYNC_FOR(store_, rules_)                                                                   \
	((struct sync){ .store = (store_), .rules = (rules_), .top = -1, .notes = -1 })

/* May be called again. The caller commits. */
int sync_tree(struct sync *sync);
void sync_free(struct sync *sync);

#define AUTO_SYNC __attribute__((cleanup(sync_free)))

/* Records the message for sync->shortage, and returns that. */
int sync_explain_shortage(const struct sync *sync);

/* Adds changes that Osabox itself has made to the index and to one open record. */
int sync_add(struct sync *sync, struct record *record, const struct changes *changes);

/* Whether a record is worth keeping once it is closed. */
bool sync_is_worth_keeping(const struct record *record);

/* Finishes and closes the records of those that were killed. `closed` gets them. It commits. */
int sync_interrupted(struct snapshots *store, struct records *closed);
