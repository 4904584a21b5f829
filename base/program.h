/* Other programs. No message is recorded. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "base/buffer.h"

/*
 * For what would take a shared library: runs it with no environment, and `input` (or -1) as its
 * stdin, and gathers what it prints.
 */
int program_ask(const char *const argv[], int input, struct buffer *answer);

struct program_children {
	pid_t *items; /* the eldest first */
	size_t count;
};

/* Those of the thread that has this path below /proc. None if it fails. */
int program_list_children(struct arena *arena, const char *thread,
			  struct program_children *children);
