/* What to suggest in place of a word that is not known. */
#pragma once

#include "base/arena.h"

/* 'Did you mean "memory"?' if one of `known` is close, else a sentence that lists them. */
const char *spelling_advice(struct arena *arena, const char *word, const struct strings *known);
