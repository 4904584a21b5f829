/* Why a command could not be executed, and what would help. */
#pragma once

#include <limits.h>

#include "plan/result.h"

/* Finds the file that execvp() would try, by this process's PATH. */
bool missing_find_program(const char *command, char path[PATH_MAX]);

/* Inside, after exec failed with `code`. Records the message; returns exit status 126 or 127. */
int missing_explain(const char *command, int code);

/* Outside: if what was not found inside is on this host, adds how to show it. */
void missing_advise(const struct plan *plan, struct result *result);
