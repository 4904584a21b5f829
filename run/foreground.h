/* Runs a command as if it were this process: it gets our streams, our terminal and our signals. */
#pragma once

#include "base/pipes.h"
#include "run/run.h"
#include "run/terminal.h"

struct foreground {
	struct run run;
	struct inherited inherited;
	int signals;      /* readable while one is waiting; -1 until they are caught */
	bool in_session;  /* set it after session_attach() */
	int leftovers[2]; /* for session_keep_output(), after foreground_report() */

	struct terminal terminal; /* the rest is private */
	struct pipes pipes;
	uint64_t cancel_at, over_at;
	bool has_stopped; /* the command, since the run was last suspended */
};

/* Calls run_init() too. `closed` is what fd_reserve_standard() returned. */
void foreground_init(struct foreground *foreground, int closed);

/* From now on, they are passed on to the command. */
int foreground_catch_signals(struct foreground *foreground);

/* What run_create() needs to know about this process. */
struct sandbox_options foreground_options(const struct foreground *foreground);

/* Executes the command in the run's sandbox, and returns once it has ended. */
void foreground_exec(struct foreground *foreground);

/*
 * Shows the last of the command's terminal, and the result's messages. Call it once all is stored
 * and the sandbox is destroyed. Nobody may be reading, so from here on this process exits with the
 * result's status at a signal to end, or soon after the run's timeout.
 */
void foreground_report(struct foreground *foreground);
