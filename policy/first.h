/* A user's first policy. */
#pragma once

#include "base/arena.h"

/*
 * Writes it to *path or, if that is NULL, to where the user's policy is looked for, and sets *path.
 * Never replaces a file. `row` gets what the row for `coder` gives.
 */
int policy_write_first(struct arena *arena, const char **path, const char **row);
