#pragma once

#include "policy/keys.h"

/* A key's entries, as a policy spells them: none if it is not set, or is a switch that is off. */
struct strings format_key(struct arena *arena, const struct key *key, const void *section);
