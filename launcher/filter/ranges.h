/* At build time: the allowlist as a search tree over ranges of call numbers. */
#pragma once

#include "base/macros.h"

#define RANGES_CALLS 1024 /* the last one's answer is that of all above it */

/* Prints the instructions that give each call its answer, and returns how many they are. */
size_t ranges_print(const uint32_t answers[RANGES_CALLS]);
