/* Asking another program, for what would take a shared library. No message is recorded. */
#pragma once

#include "base/buffer.h"

/* Runs it with no environment, and `input` (or -1) as its stdin, and gathers what it prints. */
int program_ask(const char *const argv[], int input, struct buffer *answer);
