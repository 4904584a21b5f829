/* Creating a sandbox: in this process, or through the helper. */
#pragma once

#include "launcher/sandbox.h"

extern const char *const launcher_via_names[LAUNCHER_VIA_COUNT];

/* Says that a sandbox is to come, so that the helper can start a builder while its plan is made. */
void sandbox_expect(enum launcher_via via);

/* Returns once the walls stand. The plan and what the options point at must outlive the sandbox. */
int sandbox_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
		   struct sandbox **sandbox);
