#include "plan/plan.h"

#include <unistd.h>

#include "base/path.h"

const char *const plan_home_names[PLAN_HOME_COUNT] = {
	[PLAN_HOME_WORKDIR] = "workdir",
	[PLAN_HOME_TMP] = "tmp",
	[PLAN_HOME_SESSION] = "session",
	[PLAN_HOME_PROJECT] = "project",
};

const char *const plan_engine_names[PLAN_ENGINE_COUNT] = {
	[PLAN_ENGINE_NONE] = "none",
	[PLAN_ENGINE_NATIVE] = "native",
	[PLAN_ENGINE_PODMAN] = "podman",
	[PLAN_ENGINE_GVISOR] = "gvisor",
};

void
plan_init(struct sandbox_plan *plan)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	*plan = (struct sandbox_plan){ .uid = uid ? uid : PLAN_NOBODY,
				       .gid = gid ? gid : PLAN_NOBODY };
	FOR_EACH(limit, plan->limits)
		*limit = LIMIT_NONE;
}

void
plan_free(struct sandbox_plan *plan)
{
	arena_free(&plan->arena);
}

bool
plan_wants_cgroup(const struct sandbox_plan *plan)
{
	return plan->limits[LIMIT_MEMORY] != LIMIT_NONE || plan->limits[LIMIT_CPUS] != LIMIT_NONE ||
	       plan->limits[LIMIT_TASKS] != LIMIT_NONE;
}

bool
plan_has_limits(const struct sandbox_plan *plan)
{
	FOR_EACH(limit, plan->limits)
		if (*limit != LIMIT_NONE)
			return true;
	return false;
}

const struct plan_source *
plan_find_source(const struct sandbox_plan *plan, const char *name)
{
	FOR_EACH_IN(source, plan->sources)
		if (same(source->name, name))
			return source;
	return NULL;
}

/* A source that the plan does not know comes from a run with another policy, and leaves nothing. */
const struct mark *
plan_find_taker(const struct sandbox_plan *plan, const struct marks *marks, const char *grant)
{
	FOR_EACH_IN(mark, *marks) {
		const struct plan_source *source = plan_find_source(plan, mark->source);

		if (!same(mark->source, MARK_PRIVATE) &&
		    !(source && grant && strings_contain(&source->keeps, grant)))
			return mark;
	}
	return NULL;
}

const char *
plan_describe_source(struct arena *arena, const struct plan_source *source)
{
	if (!source->level)
		return arena_printf(arena, "the row %s applies, whose level does not fit this one",
				    source->row);
	return arena_printf(arena, "the row %s applies: level %s, %s%s", source->row, source->level,
			    source->takes.count > 0 ? "without " : "with the same grants",
			    strings_join(arena, &source->takes, ", "));
}

size_t
plan_early_steps(const struct sandbox_plan *plan)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->flags & PLAN_LATE)
			return step - plan->mounts.items;
	return 0;
}

const struct plan_mount *
plan_find_mount(const struct sandbox_plan *plan, const char *path)
{
	const struct plan_mount *found = NULL;

	FOR_EACH_IN(step, plan->mounts)
		if (step->kind != PLAN_DIRECTORY && step->kind != PLAN_PIN &&
		    path_is_within(path, step->target))
			found = step;
	return found;
}

void
plan_add_mount(struct sandbox_plan *plan, struct plan_mount mount)
{
	mount.source = arena_copy(&plan->arena, mount.source ? mount.source : "");
	mount.target = arena_copy(&plan->arena, mount.target);
	*ARENA_APPEND(&plan->arena, plan->mounts) = mount;
}

void
plan_protect(struct sandbox_plan *plan, const char *path)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->kind == PLAN_PROTECT && same(step->target, path))
			return;
	plan_add_mount(plan, (struct plan_mount){ PLAN_PROTECT, .target = path });
}
