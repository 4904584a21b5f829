#include "plan/marks.h"

const struct mark *
marks_find(const struct marks *marks, const char *source)
{
	FOR_EACH_IN(mark, *marks)
		if (same(mark->source, source))
			return mark;
	return NULL;
}

const struct mark *
marks_first_source(const struct marks *marks)
{
	FOR_EACH_IN(mark, *marks)
		if (!same(mark->source, MARK_PRIVATE))
			return mark;
	return NULL;
}

void
marks_add(struct arena *arena, struct marks *marks, struct mark mark)
{
	if (!marks_find(marks, mark.source))
		*ARENA_APPEND(arena, *marks) =
			(struct mark){ arena_copy(arena, mark.source), arena_copy(arena, mark.time),
				       arena_copy(arena, mark.by) };
}

struct marks
marks_copy(struct arena *arena, const struct marks *marks)
{
	struct marks copy = { 0 };

	FOR_EACH_IN(mark, *marks)
		marks_add(arena, &copy, *mark);
	return copy;
}

const char *
mark_describe(struct arena *arena, const struct mark *mark)
{
	if (same(mark->source, MARK_PRIVATE))
		return arena_printf(arena, "has held private data since %s (%s)", mark->time,
				    mark->by);
	return arena_printf(arena, "met the source %s at %s (%s)", mark->source, mark->time,
			    mark->by);
}
