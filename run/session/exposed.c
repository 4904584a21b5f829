#include "run/session/exposed.h"

#include <sys/stat.h>

#include "base/error.h"
#include "policy/request/request.h"

static const char *
stamp(struct arena *arena, const char *path)
{
	struct stat status = { 0 };

	stat(path, &status);
	return arena_printf(arena, "%ju %jd %jd.%ld %s", (uintmax_t)status.st_ino,
			    (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
			    status.st_ctim.tv_nsec, path);
}

/* If the search fails, so does that of the next check. */
void
exposed_note(struct exposed *exposed, const struct sandbox_plan *plan)
{
	struct strings paths = { 0 };

	exposed_free(exposed);
	request_find_exposed(&exposed->arena, plan, &paths);
	FOR_EACH_IN(path, paths)
		strings_add(&exposed->arena, &exposed->seen, stamp(&exposed->arena, *path));
}

int
exposed_find_new(struct arena *arena, const struct exposed *exposed,
		 const struct sandbox_plan *plan, const char **found)
{
	struct strings paths = { 0 };

	TRY(request_find_exposed(arena, plan, &paths));
	FOR_EACH_IN(path, paths)
		if (!strings_contain(&exposed->seen, stamp(arena, *path)))
			*found = *path;
	return 0;
}

void
exposed_free(struct exposed *exposed)
{
	arena_free(&exposed->arena);
	*exposed = (struct exposed){ 0 };
}
