/* Init's life once the walls stand: start the command, pass signals on, reap, and end it all. */
#pragma once

#include "base/program.h"
#include "launcher/init/setup.h"

void reaper_run(struct setup *setup, struct ending *ending);

/* The same for a job of a kept sandbox, whose processes live on after its command. It reports. */
_Noreturn void reaper_run_job(struct setup *setup);

int reaper_list_children(const struct setup *setup, struct arena *arena,
			 struct program_children *children);

/* Returns a signalfd for SIGCHLD and SIGHUP, which must be blocked; or -1. */
int reaper_catch_signals(void);

/* Adds what one child used. */
void reaper_count_usage(struct ending *ending, const struct rusage *usage);

/* Fills in what the children that have been reaped used. */
void reaper_add_usage(struct ending *ending);
