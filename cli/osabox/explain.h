#pragma once

#include "run/explain.h"

/* Prints the job's plans on stdout, as this host would enforce them. */
void explain_print(const struct job *job, const struct enforcement *enforcement, bool json);
