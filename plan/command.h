/* A command's plan. All that it points at lives in its arena. Start from COMMAND_PLAN_EMPTY. */
#pragma once

#include "base/arena.h"
#include "plan/limit.h"

#define COMMAND_ARGUMENT_MAX 131071 /* the kernel's limit, in bytes */

struct command_plan {
	struct arena arena;
	struct strings argv;        /* with none, the command is set up and not started */
	struct strings environment; /* NAME=VALUE; all that the command gets */
	const char *chdir;          /* inside */
	uint64_t timeout_ms;        /* or LIMIT_NONE */
	bool why;                   /* init watches which files it asks for */
	bool for_model;             /* a model reads its hints; no engine is told */
};

#define COMMAND_PLAN_EMPTY ((struct command_plan){ .timeout_ms = LIMIT_NONE })

/* Sets or replaces a variable. */
void command_set_variable(struct command_plan *command, const char *name, const char *value);
const char *command_get_variable(const struct command_plan *command, const char *name);
