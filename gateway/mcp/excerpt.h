/* The start and the end of a stream of any length. */
#pragma once

#include "base/buffer.h"
#include "plan/json.h"

struct excerpt {
	size_t most; /* bytes, of both parts */
	struct buffer start, end;
	uint64_t cut; /* bytes between them */
};

struct excerpt excerpt_of(size_t most);

/* Adds bytes, before which `missing` others were lost. */
void excerpt_add(struct excerpt *excerpt, uint64_t missing, const char *bytes, size_t length);

/* A string, with the cut marked. NUL and what is not UTF-8 become U+FFFD. */
json_t *excerpt_text(const struct excerpt *excerpt);

void excerpt_free(struct excerpt *excerpt);
