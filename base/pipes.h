/*
 * Stands pipes in for a command's streams where it cannot have the caller's own, with a thread to
 * copy each. The caller has SIGPIPE ignored or blocked.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "base/pump.h"

struct pipes {
	struct pump pumps[3];
	int unread_input; /* the command's end of its input's pipe */
	int stop;         /* an eventfd */
	off_t input_start;
	char recent[2][PUMP_RECENT_BYTES]; /* for the pumps of the outputs */
};

/*
 * Makes a pipe that /dev/stdin or /dev/stdout can open anew inside any sandbox. In gVisor it is
 * another user's. Records no message.
 */
int pipes_open(int ends[2]);

/*
 * Sets given[] to what the command is to get for each of the caller's streams[], which may be -1.
 * A device or a terminal stays as it is, and so does a pipe, except as an output with
 * `all_outputs`. Close given[] once the command has them.
 */
int pipes_interpose(struct pipes *pipes, const int streams[3], bool all_outputs, int given[3]);

/*
 * Once the command has ended: passes on what it has written, and leaves an input file where it
 * stopped reading. Gives the ends from which what its children still print can be read, or -1.
 */
int pipes_drain(struct pipes *pipes, int leftovers[2]);
