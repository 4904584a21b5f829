#pragma once

#include "base/buffer.h"

/*
 * Reads a secret's value from standard input into a zeroed buffer: all of a pipe or file, or a
 * line from a terminal, which does not show it. One final line ending is not part of the value.
 */
int input_read_value(const char *name, struct buffer *value);
