#pragma once

#include "bwrap/plan.h"

/* Runs the command, under a reaper if the plan needs one. Returns only if it cannot. */
void bwrap_run_command(struct setup *setup);
