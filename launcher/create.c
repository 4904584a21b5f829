#include "launcher/create.h"

#include <unistd.h>

#include "base/places.h"
#include "base/text.h"
#include "launcher/builder/client.h"
#include "launcher/engines/engine.h"
#include "launcher/restriction.h"
#include "launcher/supervisor/supervisor.h"

const char *const launcher_via_names[LAUNCHER_VIA_COUNT] = {
	[LAUNCHER_VIA_AUTO] = "auto",
	[LAUNCHER_VIA_DIRECT] = "direct",
	[LAUNCHER_VIA_HELPER] = "helper",
};

/* `helper` is why the helper was of no use, or NULL if it was not tried. */
static int
explain_denial(const char *step, const char *helper)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct restriction found = restriction_find();
	bool contained = found.kind == RESTRICTION_CONTAINER;

	if (helper)
		return error_set(NAMESPACES_DENIED, "%s %s, and %s%s%s", step, found.name, helper,
				 contained ? " " : "", contained ? found.remedy : "");
	if (builder_is_there())
		return error_set(NAMESPACES_DENIED,
				 "%s %s. Leave out --via direct, to go through the helper.", step,
				 found.name);
	if (contained)
		return error_set(NAMESPACES_DENIED, "%s %s. %s", step, found.name, found.remedy);
	return error_set(NAMESPACES_DENIED,
			 "%s %s. Osabox's helper gets round that; set it up once with `sudo %s`.",
			 step, found.name, place_program(&arena, "osabox-setup-helper"));
}

static int
create_directly(const struct sandbox_plan *plan, const struct sandbox_options *options,
		const char *helper, struct sandbox **sandbox)
{
	int status = supervisor_create(plan, options, sandbox);

	return status == NAMESPACES_DENIED ? explain_denial(error_text(), helper) : status;
}

/* A suspected restriction changes only the order of the attempts, and saves one. */
static bool
prefers_direct(const struct sandbox_plan *plan, const struct sandbox_options *options)
{
	if (options->engine)
		return options->engine->prefers_direct(plan, options->engine_data);
	return !restriction_suspected() && cgroup_probe() > 0;
}

/* Directly where that gives namespaces and a cgroup, else by the helper, and else with rlimits. */
static int
create_best(const struct sandbox_plan *plan, const struct sandbox_options *options,
	    struct sandbox **sandbox)
{
	char helper[ERROR_TEXT_MAX];
	int status = NAMESPACES_DENIED;

	if (prefers_direct(plan, options))
		status = supervisor_create(plan, options, sandbox);
	if (status == NAMESPACES_DENIED)
		status = builder_create(plan, options, sandbox);
	if (status != BUILDER_UNAVAILABLE)
		return status;
	text_copy(helper, sizeof(helper), error_text());
	return create_directly(plan, options, helper, sandbox);
}

static int
explain_container_denial(const char *step, const char *engine)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct restriction found = restriction_find();
	const char *remedy = "see ENGINES in osabox-policy(5) for what the admin can do";

	if (found.kind == RESTRICTION_CONTAINER)
		return error_set(NAMESPACES_DENIED, "%s %s. %s", step, found.name, found.remedy);
	if (found.kind == RESTRICTION_APPARMOR)
		remedy = arena_printf(&arena,
				      "open them to the group osabox with `sudo %s --apparmor` and "
				      "log in again: see ENGINES in osabox-policy(5)",
				      place_program(&arena, "osabox-setup-helper"));
	return error_set(NAMESPACES_DENIED,
			 "%s %s. The %s engine needs them, and the helper cannot stand in. Use a "
			 "native level, or %s.",
			 step, found.name, engine, remedy);
}

/* podman and gVisor make user namespaces of their own, which the helper allows nobody. */
static int
create_container(const struct sandbox_plan *plan, const struct sandbox_options *options,
		 struct sandbox **sandbox)
{
	const char *name = plan_engine_names[plan->engine];
	int status;

	if (options->via == LAUNCHER_VIA_HELPER)
		return error_set(-ENOTSUP,
				 "the helper builds only native sandboxes, and level %s uses %s. "
				 "Leave out --via helper.",
				 plan->origin.level, name);
	status = supervisor_create(plan, options, sandbox);
	return status == NAMESPACES_DENIED ? explain_container_denial(error_text(), name) : status;
}

int
sandbox_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
	       struct sandbox **sandbox)
{
	if (plan->engine != PLAN_ENGINE_NATIVE)
		builder_hang_up();
	/* Rung 0 needs no namespace, and so no helper. */
	if (plan->engine == PLAN_ENGINE_NONE)
		return supervisor_create(plan, options, sandbox);
	if (plan->engine != PLAN_ENGINE_NATIVE)
		return create_container(plan, options, sandbox);
	if (options->via == LAUNCHER_VIA_HELPER)
		return builder_create(plan, options, sandbox);
	if (options->via == LAUNCHER_VIA_AUTO && builder_is_there())
		return create_best(plan, options, sandbox);
	return create_directly(plan, options, NULL, sandbox);
}

void
sandbox_expect(enum launcher_via via)
{
	if (via == LAUNCHER_VIA_HELPER ||
	    (via == LAUNCHER_VIA_AUTO && builder_is_there() && restriction_suspected()))
		builder_call_early();
}
