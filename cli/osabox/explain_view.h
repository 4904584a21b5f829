/* What the text and the JSON of `explain` both read out of a plan. */
#pragma once

#include "launcher/launcher.h"

enum explain_access {
	EXPLAIN_WRITABLE,  /* on the host */
	EXPLAIN_SCRATCH,   /* writable, and gone after the run */
	EXPLAIN_READ_ONLY, /* the host's */
	EXPLAIN_PROTECTED,
	EXPLAIN_HIDDEN,
	EXPLAIN_UNLISTED, /* made up inside, or missing on this host */
};

enum explain_access explain_access_of(const struct plan_mount *step);

int explain_print_json(const struct plan *plan, const struct launcher_offer *offer);
