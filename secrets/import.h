/* Files of names and values: a flat JSON object, or the NAME=VALUE lines of a .env file. */
#pragma once

#include "base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * Adds them to `entries` (see secrets/entries.h), which is of no use after a failure. A message
 * says where the fault is by number, and quotes nothing.
 */
int import_parse(const struct buffer *file, struct buffer *entries);
