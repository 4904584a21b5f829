#include "plan/plan.h"

#include <unistd.h>

const char *const plan_engine_names[PLAN_ENGINE_COUNT] = {
	[PLAN_ENGINE_NONE] = "none",
	[PLAN_ENGINE_NATIVE] = "native",
	[PLAN_ENGINE_PODMAN] = "podman",
	[PLAN_ENGINE_GVISOR] = "gvisor",
};

void
plan_init(struct plan *plan)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	*plan = (struct plan){ .uid = uid ? uid : PLAN_NOBODY, .gid = gid ? gid : PLAN_NOBODY };
	FOR_EACH(limit, plan->limits)
		*limit = LIMIT_NONE;
}

void
plan_free(struct plan *plan)
{
	arena_free(&plan->arena);
}

struct plan_custom *
plan_customise(struct plan *plan)
{
	plan->engine = PLAN_ENGINE_NATIVE;
	plan->rung = 1;
	plan->custom = arena_alloc(&plan->arena, sizeof(*plan->custom));
	FOR_EACH(fd, plan->custom->fds)
		*fd = -1;
	return plan->custom;
}

bool
plan_wants_cgroup(const struct plan *plan)
{
	return plan->limits[LIMIT_MEMORY] != LIMIT_NONE || plan->limits[LIMIT_CPUS] != LIMIT_NONE ||
	       plan->limits[LIMIT_TASKS] != LIMIT_NONE;
}

bool
plan_has_limits(const struct plan *plan)
{
	FOR_EACH(limit, plan->limits)
		if (*limit != LIMIT_NONE)
			return true;
	return false;
}

size_t
plan_settled_steps(const struct plan *plan)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->flags & PLAN_VARIES)
			return step - plan->mounts.items;
	return 0;
}

void
plan_add_mount(struct plan *plan, struct plan_mount mount)
{
	mount.source = arena_copy(&plan->arena, mount.source ? mount.source : "");
	mount.target = arena_copy(&plan->arena, mount.target);
	*ARENA_APPEND(&plan->arena, plan->mounts) = mount;
}

static char **
find_variable(const struct plan *plan, const char *name)
{
	size_t length = strlen(name);

	FOR_EACH_IN(entry, plan->environment)
		if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
			return entry;
	return NULL;
}

void
plan_set_variable(struct plan *plan, const char *name, const char *value)
{
	char **entry = find_variable(plan, name);

	if (!entry)
		entry = ARENA_APPEND(&plan->arena, plan->environment);
	*entry = arena_printf(&plan->arena, "%s=%s", name, value);
}

const char *
plan_get_variable(const struct plan *plan, const char *name)
{
	char **entry = find_variable(plan, name);

	return entry ? *entry + strlen(name) + 1 : NULL;
}

void
plan_init_settled(struct plan *plan, const struct plan *model)
{
	plan_init(plan);
	for (size_t i = 0, settled = plan_settled_steps(model); i < settled; i++)
		plan_add_mount(plan, model->mounts.items[i]);
}
