/* osabox run, fetch and explain. `closed` is what fd_reserve_standard() returned. */
#pragma once

#include "run/foreground.h"
#include "run/result_file.h"

int run_command(int argc, char **argv, int closed);
int explain_command(int argc, char **argv, int closed);

/* Finishes a run in the foreground, and gives its result to the log, --result and stderr. */
void run_report(struct foreground *foreground, struct result_file *file);
