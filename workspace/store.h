/*
 * A work directory's store, in Osabox's state directory:
 *
 *     pack       the files' bytes, the lists of changes and the closed records
 *     index-N    the tree as it was last seen, under one set of rules
 *     head       says which of all that counts, and holds the open records
 *     claims     an empty file, on which the owner of each open record holds a lock
 *
 * Nothing takes effect until the head is replaced, so a crash leaves the last state whole.
 */
#pragma once

#include "workspace/record.h"

#define STORE_VERSION 1

struct store_index {
	uint64_t key; /* of its rules */
	uint64_t number, size;
	struct strings links; /* patterns for what its held symlinks point at */
};

struct records {
	struct record *items;
	size_t count;
};

struct store_head {
	const char *workdir;
	uint64_t pack_end;
	struct extent last; /* the newest closed record */
	uint64_t oldest;    /* a record below this offset has been dropped */
	uint64_t last_index;
	struct {
		struct store_index *items;
		size_t count;
	} indexes;
	struct records open;
	struct strings cut; /* the sessions that have lost their first records */
};

struct store {
	struct arena arena; /* for all that is read from it */
	const char *path;
	int directory;
	struct pack pack;
	struct store_head head;
};

#define STORE_NONE ((struct store){ .directory = -1, .pack = PACK_NONE })

/* Waits until nobody else has it open. -ENOENT, with no message: there is none, and !create. */
int store_open(struct store *store, const char *workdir, bool create);
void store_close(struct store *store);

#define AUTO_STORE __attribute__((cleanup(store_close)))

/* Lets others in. The pack can still be read, and nothing in it is dropped until it is closed. */
void store_release(struct store *store);

int store_commit(struct store *store);

/* Records the message for a failure to read or write the store, and returns `code`. */
int store_error(const struct store *store, int code);

/* Returns a descriptor. The open record with this `claim` is alive until that is closed. */
int store_claim(const char *workdir, uint64_t claim);
bool store_is_claimed(const struct store *store, uint64_t claim);

struct store_index *store_find_index(const struct store *store, uint64_t key);
int store_read_index(const struct store *store, const struct store_index *which,
		     struct arena *arena, struct changes *index);
int store_write_index(struct store *store, uint64_t key, const struct changes *index);

/* Takes it from the open records, and with `keep` adds it to the closed ones. */
int store_close_record(struct store *store, struct record *record, bool keep);

/* The closed records, the newest first. Each is at the `previous` of the one before. */
int store_read_records(struct store *store, struct records *records);

/* The bytes on disk that count towards its bound. */
uint64_t store_usage(const struct store *store);

struct store_summary {
	const char *workdir;
	bool is_busy; /* it has an open record */
	struct timespec changed;
};

struct store_summaries {
	struct store_summary *items;
	size_t count;
};

/* Neither of these waits for a store. */
bool store_is_busy(const char *workdir);
struct store_summaries store_list(struct arena *arena);
