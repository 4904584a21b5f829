#pragma once

#include "plan/command.h"
#include "plan/result.h"

/* If the program that was not found inside is on this host, adds how to show it to the sandbox. */
void missing_advise(const struct sandbox_plan *plan, const struct command_plan *planned,
		    struct result *result);
