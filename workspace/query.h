/* A question about what commands have changed in a work directory. */
#pragma once

#include "base/arena.h"

struct history_query {
	/*
	 * A work directory, or a directory below one. If it is NULL, or nothing is found from
	 * there, `run` or `session` is looked for in every work directory.
	 */
	const char *directory;
	const char *run;      /* an id, or the start of one; NULL for the last */
	const char *session;  /* all of its commands; with `run`, only that one of them */
	const char *since;    /* a time: every session of that name from then on, not the last */
	struct strings paths; /* absolute, or relative to the work directory; none for all */
	size_t paths_max;     /* in each list of the reply; 0 for all */
	bool force;           /* also change a path that has changed since */
	bool held;            /* for history_changes(): the last is the last with a held change */
	bool agents_only;     /* see no command that a person ran */
	bool spares_hidden;   /* neither show nor change what the command's level hides */
};
