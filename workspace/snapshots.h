/*
 * A work directory's store, in Osabox's state directory:
 *
 *     pack       the files' bytes, the lists of changes and the closed records
 *     index-N    the tree as it was last seen, under one set of rules
 *     head       says which of all that counts, and holds the open records
 *     claims     an empty file, on which the owner of each open record holds a lock
 *     modes      empty, unless a walk has opened a directory whose mode is still to be put back
 *
 * Nothing takes effect until the head is replaced, so a crash leaves the last state whole.
 */
#pragma once

#include "workspace/record.h"

#define SNAPSHOTS_VERSION 2

struct snapshots_index {
	uint64_t key; /* of its rules */
	uint64_t number, size;
	struct strings links; /* patterns for what its held symlinks point at */
};

struct records {
	struct record *items;
	size_t count;
};

struct snapshots_head {
	const char *workdir;
	uint64_t pack_end;
	struct extent last; /* the newest closed record */
	uint64_t oldest;    /* a record below this offset has been dropped */
	uint64_t last_index;
	struct {
		struct snapshots_index *items;
		size_t count;
	} indexes;
	struct records open;
	struct strings cut; /* the sessions that have lost their first records */
};

struct snapshots {
	struct arena arena; /* for all that is read from it */
	const char *path;
	int directory;
	struct pack pack;
	struct snapshots_head head;
};

#define SNAPSHOTS_NONE ((struct snapshots){ .directory = -1, .pack = PACK_NONE })

/* Waits until nobody else has it open. -ENOENT, with no message: there is none, and !create. */
int snapshots_open(struct snapshots *store, const char *workdir, bool create);
void snapshots_close(struct snapshots *store);

#define AUTO_SNAPSHOTS __attribute__((cleanup(snapshots_close)))

/* Lets others in. The pack can still be read, and nothing in it is dropped until it is closed. */
void snapshots_release(struct snapshots *store);

int snapshots_commit(struct snapshots *store);

/* Records the message for a failure to read or write the store, and returns `code`. */
int snapshots_error(const struct snapshots *store, int code);

/* Returns a descriptor. The open record with this `claim` is alive until that is closed. */
int snapshots_claim(const char *workdir, uint64_t claim);
bool snapshots_is_claimed(const struct snapshots *store, uint64_t claim);

struct snapshots_index *snapshots_find_index(const struct snapshots *store, uint64_t key);
int snapshots_read_index(const struct snapshots *store, const struct snapshots_index *which,
			 struct arena *arena, struct changes *index);
int snapshots_write_index(struct snapshots *store, uint64_t key, const struct changes *index);

/* Takes it from the open records, and with `keep` adds it to the closed ones. */
int snapshots_close_record(struct snapshots *store, struct record *record, bool keep);

/* The closed records, the newest first. Each is at the `previous` of the one before. */
int snapshots_read_records(struct snapshots *store, struct records *records);

/* The bytes on disk that count towards its bound. */
uint64_t snapshots_usage(const struct snapshots *store);

struct snapshots_summary {
	const char *workdir;
	bool is_busy; /* it has an open record */
	struct timespec changed;
};

struct snapshots_summaries {
	struct snapshots_summary *items;
	size_t count;
};

/* Neither of these waits for a store. */
bool snapshots_is_busy(const char *workdir);
struct snapshots_summaries snapshots_list(struct arena *arena);
