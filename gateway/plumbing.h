/* A command's three streams, before it has them: a file in memory, and two pipes. */
#pragma once

#include "base/buffer.h"

struct plumbing {
	int command[3];
	int out, err; /* our ends, which do not block */
};

#define PLUMBING_NONE ((struct plumbing){ { -1, -1, -1 }, -1, -1 })

int plumbing_open(struct plumbing *plumbing); /* unless they are open */

/* Once only. The file is then sealed, so that the command cannot store anything in it. */
int plumbing_give_input(const struct plumbing *plumbing, const struct buffer *input);

void plumbing_close(struct plumbing *plumbing);
