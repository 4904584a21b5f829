/* The connection to the helper's launch socket, and the one that this process has in hand. */
#pragma once

#include "base/macros.h"

/* Each returns a socket, and says when it was connected. */
int line_open(uint64_t *opened_at);      /* or BUILDER_UNAVAILABLE */
int line_take_kept(uint64_t *opened_at); /* or -1 if there is none, or it has grown old */

/* Takes a connection on which no run is going, to be taken out again for the next. */
void line_keep(int fd, uint64_t opened_at);

bool line_is_young(uint64_t opened_at); /* enough to be given another plan */
