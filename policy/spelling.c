#include "policy/spelling.h"

#include <ctype.h>

#define COMPARED_MAX 64 /* letters of each word */
#define LISTED_MAX 20

/* Letters added, dropped or changed. */
static size_t
distance(const char *word, const char *known)
{
	size_t length = strnlen(known, COMPARED_MAX), row[COMPARED_MAX + 1];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; i < COMPARED_MAX && word[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (tolower((uint8_t)word[i]) !=
						     tolower((uint8_t)known[j - 1]));

			diagonal = row[j];
			row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

const char *
spelling_advice(struct arena *arena, const char *word, const struct strings *known)
{
	struct strings listed = { known->items, MIN(known->count, LISTED_MAX) };
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	FOR_EACH_IN(candidate, *known) {
		size_t edits = distance(word, *candidate);

		if (edits < least) {
			least = edits;
			nearest = *candidate;
		}
	}
	if (!nearest)
		return "The policy defines none.";
	if (least <= MAX(2, strnlen(word, COMPARED_MAX) / 3))
		return arena_printf(arena, "Did you mean \"%s\"?", nearest);
	return arena_printf(arena, "Use one of: %s%s.", strings_join(arena, &listed, ", "),
			    listed.count < known->count ? ", and others" : "");
}
