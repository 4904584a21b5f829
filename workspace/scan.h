/* Finding out how a work directory differs from its index, and saving the bytes that are new. */
#pragma once

#include "workspace/progress.h"
#include "workspace/record.h"

#define PARTIAL_PREFIX ".osabox-partial-" /* of a file that is being restored */

struct scan {
	const char *workdir;
	int top;   /* a descriptor of it */
	int notes; /* see tree_open_with_notes() */
	const struct rules *rules;
	struct strings links; /* more patterns to hold */
	struct pack *pack;
	struct arena *arena; /* for the names and states that are found */
};

/* Takes in every difference from the index, even that of a stamp. What is new is left unsaved. */
int scan_compare(const struct scan *scan, const struct changes *index, struct changes *found);

/* The bytes that scan_save() would add to the pack. */
uint64_t scan_unsaved_bytes(const struct changes *found);

struct saving {
	bool only_roles;
	uint64_t room; /* a file that would not fit is passed over */
	bool is_short; /* one was */
	uint64_t total, done, tell_at;
	struct progress progress;
};

/* A file that cannot be read is left unsaved. Fails, with no message, if the pack does. */
int scan_save(const struct scan *scan, struct changes *found, struct saving *saving);
