/* Where a path leads, and through which symlinks. */
#pragma once

#include "base/arena.h"

struct location_link {
	const char *path; /* where the link itself lies; its parents are no links */
	const char *text;
};

/*
 * This is only what was seen once. Whoever opens `real` later must follow no symlink
 * (PLAN_RESOLVED), and then gets either what was judged or an error.
 */
struct location {
	const char *named; /* as it was given */
	const char *real;  /* absolute; taken as written from the first part that is missing */
	int status;        /* 0 if it exists, or a negative errno */
	struct {
		struct location_link *items;
		size_t count;
	} links;
};

/* Costs one lookup if no symlink is on the way. */
struct location location_find(struct arena *arena, const char *path);

/* The same, but anything other than a directory gets the status -ENOTDIR. */
struct location location_find_directory(struct arena *arena, const char *path);

/* Refuses to follow `link`, which lies in `writable`, on the way to `location`. */
int location_refuse_link(const struct location *location, const struct location_link *link,
			 const char *writable);
