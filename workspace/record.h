/* The record of one command, undo or accept in a work directory. */
#pragma once

#include "base/wire.h"
#include "workspace/pack.h"

/* What is kept and what is held. The lists are of patterns. */
struct rules {
	bool snapshot, git;
	struct strings skip, hold;
	struct strings hide;    /* only for queries, so it is no part of the key */
	const char *git_common; /* which has a store of its own; or NULL */
	uint64_t size;          /* the bound on the store */
};

/* Rules with the same key share an index. */
uint64_t rules_key(const struct rules *rules);

static inline bool
rules_hold(const struct rules *rules)
{
	return rules->git || rules->hold.count > 0;
}

enum record_kind {
	RECORD_RUN,
	RECORD_UNDO,
	RECORD_ACCEPT,
	RECORD_KIND_COUNT,
};

/* What one look at the tree found: two lists of changes in the pack. */
struct step {
	struct extent changes;
	struct extent held; /* from what was put in each file's place, to what the command left */
};

struct steps {
	struct step *items;
	size_t count;
};

struct record {
	enum record_kind kind;
	const char *id, *time;
	struct strings argv;
	const char *agent, *session; /* or NULL */
	const char *instance;        /* the id of its kept session, or NULL */
	const char *of;              /* what an undo or accept is of */
	struct rules rules;
	uint64_t claim;   /* while it is open: see snapshots_claim() */
	bool background;  /* it gets only the changes that no other open record could have made */
	bool partial;     /* an undo that left some of its run in place; a job that was split */
	bool interrupted; /* its process was killed before it had closed it */
	struct steps steps;
	struct extent previous; /* once it is closed: the record before it */
};

void wire_extent(struct wire *wire, struct extent *extent);
void wire_record(struct wire *wire, struct record *record);

/* What version 2 of the store has added. It follows the record. */
void wire_record_additions(struct wire *wire, struct record *record);

/* What stands for its session, among sessions of the same name. NULL if it has none. */
static inline const char *
record_session_key(const struct record *record)
{
	return record->instance ? record->instance : record->session;
}

/* What stands for all sessions of its name. No name has a slash. NULL if it has none. */
static inline const char *
record_name_key(struct arena *arena, const struct record *record)
{
	return record->session ? arena_printf(arena, "%s/", record->session) : NULL;
}

/* The net changes of the steps, and the last held change to each path. They are put in order. */
int steps_read(struct steps *steps, const struct pack *pack, struct arena *arena,
	       struct changes *changes, struct changes *held);
