/* Keeping a store within its bound. */
#pragma once

#include "workspace/snapshots.h"

struct trim {
	uint64_t bound, wanted;
	uint64_t key;                  /* of the index that must stay */
	const struct changes *unfiled; /* changes that are in no record yet, and must stay too */
};

/*
 * Makes room for `wanted` more bytes by dropping the oldest records, and the indexes that no
 * command is using. Drops no record if even dropping them all would not be enough. It commits.
 */
int snapshots_trim(struct snapshots *store, const struct trim *trim);
