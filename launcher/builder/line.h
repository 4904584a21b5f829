/* The connection to the helper's launch socket, and the one that this process has in hand. */
#pragma once

#include "base/macros.h"

struct line {
	int fd;
	uint64_t opened_at;
};

/* Gives BUILDER_UNAVAILABLE if it fails. */
int line_open(struct line *line);

/* Takes a connection on which no run is going, to be taken out again for the next. */
void line_keep(struct line line);
bool line_take_kept(struct line *line); /* false if there is none, or it has grown old */

bool line_is_young(const struct line *line); /* enough to be given another plan */
