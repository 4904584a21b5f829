/* Why a command could not be executed, and what would help. */
#pragma once

#include "plan/result.h"

/* Inside, after exec failed with `code`. Records the message; returns exit status 126 or 127. */
int missing_explain(const char *command, int code);

/* Outside: if what was not found inside is on this host, adds how to show it. */
void missing_advise(const struct plan *plan, struct result *result);
