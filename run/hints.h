/*
 * Says why something was denied, and what would allow it: a flag for a person, and a line of the
 * policy for an agent. A model's hints follow from its findings and its plan alone, and so tell it
 * nothing of what the host has.
 */
#pragma once

#include <jansson.h>

#include "plan/command.h"
#include "plan/finding.h"
#include "plan/result.h"

/* The hints go to the result, and their text to the command's arena. */
struct hints {
	const struct sandbox_plan *plan;
	struct command_plan *command;
	struct result *result;
};

/* `message` is what the result already says of it. */
void hints_add_limit(struct hints hints, enum limit limit, uint64_t value, const char *message);

/* `details` are those of the proxy's event. */
void hints_add_denial(struct hints hints, const struct result_denial *denial,
		      const json_t *details);

/* Call it once the result has its exit status. */
void hints_add_findings(struct hints hints, const struct findings *findings);

/* Call it last, once the result has its marks. */
void hints_heed_sources(struct hints hints);

/* The line for standard error, or NULL if this hint needs none. */
const char *hints_line(struct hints hints, const struct result_hint *hint);
