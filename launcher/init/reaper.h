/* Init's life once the walls stand: start the command, pass signals on, reap, and end it all. */
#pragma once

#include "launcher/init/setup.h"

void reaper_run(struct setup *setup, struct ending *ending);

/* Fills in what the children that have been reaped used. */
void reaper_add_usage(struct ending *ending);
