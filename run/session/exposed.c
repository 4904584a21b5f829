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
exposed_check(const struct exposed *exposed, const struct sandbox_plan *plan)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings paths = { 0 };

	TRY(request_find_exposed(&arena, plan, &paths));
	FOR_EACH_IN(path, paths)
		if (!strings_contain(&exposed->seen, stamp(&arena, *path)))
			return error_set(-EPERM,
					 "%s is to be hidden, but came after the session %s was "
					 "started. Stop the session, and start it again.",
					 *path, plan->origin.session);
	return 0;
}

void
exposed_free(struct exposed *exposed)
{
	arena_free(&exposed->arena);
	*exposed = (struct exposed){ 0 };
}
