/* Putting stored files into a work directory, which a command may be changing meanwhile. */
#pragma once

#include "workspace/pack.h"

enum restore_manner {
	RESTORE_CAREFULLY,   /* a file that is no longer as `before` has it is left alone */
	RESTORE_AT_ANY_COST, /* what cannot be replaced is at least removed */
};

/*
 * Takes each path from `before` to `after`. One that is left as it was gets CHANGE_CONFLICT, and
 * its `before` for `after`. After a failure it does what else it can, and reports the first.
 * What it has done is on disk when it returns. `notes` is for tree_open_with_notes().
 */
int restore(int top, int notes, const struct pack *pack, struct changes *list,
	    enum restore_manner manner);
