/* Git's form of a change to a binary file: both versions whole, under their object names. */
#pragma once

#include <stdio.h>

#include "workspace/history.h"

/* Writes what follows the lines of the modes. The caller looks at ferror(). */
void patch_write_binary(FILE *out, const struct history_version *before,
			const struct history_version *after);
