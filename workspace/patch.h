/* What history_visit() shows, as a patch that `git apply` takes, also in reverse. */
#pragma once

#include <stdio.h>

#include "workspace/history.h"

#define PATCH_IN_JSON_MAX (32 << 20)

enum patch_flag {
	PATCH_HELD = 1 << 0,         /* of what waits, and not of what has changed */
	PATCH_FOR_TERMINAL = 1 << 1, /* controls are escaped, and binary files only named */
};

/*
 * Git refuses a whole patch for one path in .git, so only a patch of held files has those.
 * Returns 1 if any was left out, and else 0.
 */
int patch_write(FILE *out, const struct history_query *query, unsigned flags);

/* The same, as the reply's field `diff`: see json_put_bytes(). */
int patch_add_to_reply(json_t *reply, const struct history_query *query, unsigned flags);
