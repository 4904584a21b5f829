/*
 * Init's life in a kept sandbox. In place of a command's input it gets a channel from the session,
 * on which it is asked to start jobs, to end them, and to connect to ports.
 *
 *     session ──────────────── init
 *        │                      ├── reaper ── command ── ...     one for each job
 *        └── a job's channel ───┘      is a subreaper, so its job's orphans stay below it
 *
 * A reaper speaks on its job's channel as a single run's init does, from REQUEST_EXEC on. Init
 * keeps a copy of that channel, and ends a job by killing its reaper and then each child that this
 * leaves to init. A command that kills its own reaper ends in the same way. Once nothing of a job
 * is left, init sends the last REPORT_ENDED, and closes the channel.
 */
#pragma once

#include "launcher/init/setup.h"

/* Returns once the sandbox is to end, and nothing else runs in it. */
void jobs_serve(struct setup *setup, struct ending *ending);
