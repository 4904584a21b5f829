#include "gateway/mcp/excerpt.h"

#include <inttypes.h>

#include "base/text.h"

struct excerpt
excerpt_of(size_t most)
{
	return (struct excerpt){ most, .start.limit = most / 2, .end.limit = most };
}

void
excerpt_add(struct excerpt *excerpt, uint64_t missing, const char *bytes, size_t length)
{
	size_t first, room, last, stale;

	if (missing > 0) {
		excerpt->cut += missing + buffer_length(&excerpt->end);
		buffer_free(&excerpt->end);
	}
	first = excerpt->cut ? 0 : MIN(length, buffer_room(&excerpt->start));
	buffer_add(&excerpt->start, bytes, first);
	room = excerpt->most - buffer_length(&excerpt->start);
	last = MIN(length - first, room);
	stale = buffer_length(&excerpt->end) - MIN(buffer_length(&excerpt->end), room - last);
	buffer_drop(&excerpt->end, stale);
	buffer_add(&excerpt->end, bytes + length - last, last);
	excerpt->cut += stale + (length - first - last);
}

json_t *
excerpt_text(const struct excerpt *excerpt)
{
	AUTO_BUFFER struct buffer text = { .limit = SIZE_MAX / 4 };
	const char *start = buffer_bytes(&excerpt->start), *end = buffer_bytes(&excerpt->end);
	size_t length = buffer_length(&excerpt->start);
	size_t whole = excerpt->cut ? text_whole_length(start, length) : length;
	size_t partial = excerpt->cut ? text_partial_start(end, buffer_length(&excerpt->end)) : 0;
	AUTO_FREE char *copy = NULL;

	buffer_add(&text, start, whole);
	if (excerpt->cut)
		buffer_printf(&text, "\n[... %" PRIu64 " bytes cut ...]\n",
			      excerpt->cut + (length - whole) + partial);
	buffer_add(&text, end + partial, buffer_length(&excerpt->end) - partial);
	copy = must(calloc(buffer_length(&text) + 1, 1));
	memcpy(copy, buffer_bytes(&text), buffer_length(&text));
	for (size_t i = 0; i < buffer_length(&text); i++)
		if (!copy[i])
			copy[i] = '\xff'; /* which is never UTF-8 */
	return json_from_text(copy);
}

void
excerpt_free(struct excerpt *excerpt)
{
	buffer_free(&excerpt->start);
	buffer_free(&excerpt->end);
}
