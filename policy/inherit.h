/* What a section takes from others: from those that it extends, the presets, and [defaults]. */
#pragma once

#include "policy/draft.h"

/* The presets' sections, parsed at the first call. */
int inherit_read_presets(struct draft *draft);

/* NULL if there is no such preset. */
const struct draft_section *inherit_find_preset(const struct draft *draft, enum section_type type,
						const char *name);

/* Fills in the copy of a section. `defaults` is NULL if none apply. */
int inherit_keys(struct draft *draft, struct draft_section *section,
		 const struct draft_section *defaults);
