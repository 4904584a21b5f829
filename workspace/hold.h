/* Deciding which of a command's changes wait for a person. */
#pragma once

#include "workspace/record.h"

/*
 * Changes `found` so that it ends with what may stay in the tree. `held` gets the changes from that
 * to what is there now. The bytes of `found` must have been saved.
 */
void hold_split(struct pack *pack, struct arena *arena, struct changes *found,
		struct changes *held);

/* Patterns for the paths in the work directory that the index's held symlinks point at. */
int hold_find_links(const struct pack *pack, struct arena *arena, const char *workdir,
		    const struct rules *rules, const struct changes *index, struct strings *links);
