/* Runs a command as if it were this process: it gets our streams, our terminal and our signals. */
#pragma once

#include "run/run.h"
#include "run/terminal.h"

struct foreground {
	struct run run;
	struct inherited inherited;
	int signals; /* readable while one is waiting; -1 until they are caught */

	struct terminal terminal; /* the rest is private */
	uint64_t cancel_at, over_at;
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
