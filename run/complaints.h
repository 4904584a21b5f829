/* Reads the end of a command's output for the usual words of a denial. */
#pragma once

#include "plan/finding.h"

#define COMPLAINTS_BYTES 4096 /* of the end, which are read */

/* A relative path starts at `directory`. */
void complaints_find(const char *bytes, size_t length, const char *directory,
		     struct findings *findings);
