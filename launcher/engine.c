/* Chooses the engine. */
#include "launcher/engine.h"

#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/text.h"
#include "cgroup/cgroup.h"
#include "launcher/builder/builder.h"
#include "launcher/custom/custom.h"
#include "launcher/restriction.h"

const char *const launcher_via_names[LAUNCHER_VIA_COUNT] = {
	[LAUNCHER_VIA_AUTO] = "auto",
	[LAUNCHER_VIA_DIRECT] = "direct",
	[LAUNCHER_VIA_HELPER] = "helper",
};

struct run
run_initial(const struct engine *engine)
{
	struct run run = { .engine = engine, .fd = -1, .wake_at = CLOCK_NEVER };

	FOR_EACH(fd, run.fds)
		*fd = -1;
	return run;
}

void
run_close(struct run *run)
{
	fd_close(&run->fd);
	FOR_EACH(fd, run->fds)
		fd_close(fd);
}

/* `helper` is why the helper was of no use, or NULL if it was not tried. */
static int
explain_denial(const char *step, const char *helper)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct restriction found = restriction_find();
	bool contained = found.kind == RESTRICTION_CONTAINER;

	if (helper)
		return error_set(ENGINE_DENIED, "%s %s, and %s%s%s", step, found.name, helper,
				 contained ? " " : "", contained ? found.remedy : "");
	if (builder_is_there())
		return error_set(ENGINE_DENIED,
				 "%s %s. Leave out --via direct, to go through the helper.", step,
				 found.name);
	if (contained)
		return error_set(ENGINE_DENIED, "%s %s. %s", step, found.name, found.remedy);
	return error_set(ENGINE_DENIED,
			 "%s %s. Osabox's helper gets round that; set it up once with `sudo %s`.",
			 step, found.name, place_program(&arena, "osabox-setup-helper"));
}

static int
start_direct(const struct plan *plan, const struct heritage *heritage, const char *helper,
	     struct run **run)
{
	int status = direct_engine.start(plan, heritage, run);

	return status == ENGINE_DENIED ? explain_denial(error_text(), helper) : status;
}

/* The helper changes a little of what a custom plan means, so it is used only where it must be. */
static bool
prefers_direct(const struct plan *plan)
{
	return !plan_wants_cgroup(plan) || geteuid() == 0 || plan->uid != geteuid() ||
	       plan->gid != getegid() || custom_check_for_helper(plan) < 0 || cgroup_probe() > 0;
}

/*
 * Directly where that gives namespaces and a cgroup, else through the helper, and only then with
 * rlimits. A suspected restriction changes only the order, and saves an attempt.
 */
static int
start_best(const struct plan *plan, const struct heritage *heritage, struct run **run)
{
	char helper[ERROR_TEXT_MAX];
	int status = ENGINE_DENIED;

	if (plan->custom ? prefers_direct(plan) : !restriction_suspected() && cgroup_probe() > 0)
		status = direct_engine.start(plan, heritage, run);
	if (status == ENGINE_DENIED)
		status = builder_engine.start(plan, heritage, run);
	if (status != BUILDER_UNAVAILABLE)
		return status;
	text_copy(helper, sizeof(helper), error_text());
	return start_direct(plan, heritage, helper, run);
}

static int
explain_other_denial(const char *step, const char *engine)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct restriction found = restriction_find();
	const char *remedy = "see ENGINES in osabox-policy(5) for what the admin can do";

	if (found.kind == RESTRICTION_CONTAINER)
		return error_set(ENGINE_DENIED, "%s %s. %s", step, found.name, found.remedy);
	if (found.kind == RESTRICTION_APPARMOR)
		remedy = arena_printf(&arena,
				      "open them to the group osabox with `sudo %s --apparmor` and "
				      "log in again: see ENGINES in osabox-policy(5)",
				      place_program(&arena, "osabox-setup-helper"));
	return error_set(ENGINE_DENIED,
			 "%s %s. The %s engine needs them, and the helper cannot stand in. Use a "
			 "native level, or %s.",
			 step, found.name, engine, remedy);
}

/* These make namespaces of their own, which the helper allows nobody. */
static int
start_other(const struct plan *plan, enum launcher_via via, const struct heritage *heritage,
	    struct run **run)
{
	const char *name = plan_engine_names[plan->engine];
	int status;

	if (via == LAUNCHER_VIA_HELPER)
		return error_set(-ENOTSUP,
				 "the helper builds only native sandboxes, and level %s uses %s. "
				 "Leave out --via helper.",
				 plan->origin.level, name);
	status = direct_engine.start(plan, heritage, run);
	return status == ENGINE_DENIED ? explain_other_denial(error_text(), name) : status;
}

int
engine_start(const struct plan *plan, enum launcher_via via, const struct heritage *heritage,
	     struct run **run)
{
	if (plan->engine != PLAN_ENGINE_NATIVE)
		builder_hang_up();
	/* Rung 0 needs no namespace, and so no helper. */
	if (plan->engine == PLAN_ENGINE_NONE)
		return direct_engine.start(plan, heritage, run);
	if (plan->engine != PLAN_ENGINE_NATIVE)
		return start_other(plan, via, heritage, run);
	if (via == LAUNCHER_VIA_HELPER && plan->custom && geteuid() == 0)
		return error_set(-EPERM,
				 "the helper never makes a command root. Leave out --via helper.");
	if (via == LAUNCHER_VIA_HELPER)
		return builder_engine.start(plan, heritage, run);
	if (via == LAUNCHER_VIA_AUTO && builder_is_there())
		return start_best(plan, heritage, run);
	return start_direct(plan, heritage, NULL, run);
}

void
launcher_expect(enum launcher_via via)
{
	if (via == LAUNCHER_VIA_HELPER ||
	    (via == LAUNCHER_VIA_AUTO && builder_is_there() && restriction_suspected()))
		builder_call_early();
}

static void
engine_wait(struct run *run)
{
	while (run->engine->step(run) != RUN_ENDED)
		poll(&(struct pollfd){ .fd = run->fd, .events = POLLIN }, 1,
		     clock_timeout(run->wake_at));
}

int
launcher_probe(const struct plan *plan, enum launcher_via via, struct launcher_offer *offer)
{
	struct heritage nothing;
	struct plan walls = *plan;
	struct launcher_offer found;
	struct result result = { 0 };
	struct run *run;

	heritage_init(&nothing);
	walls.argv = (struct strings){ 0 };
	walls.limits[LIMIT_TIMEOUT] = LIMIT_NONE;
	TRY(engine_start(&walls, via, &nothing, &run));
	engine_wait(run);
	found = run->offer;
	run->engine->finish(run, &result);
	run->engine->release(run);
	if (result.outcome != OUTCOME_EXITED)
		return error_set(-EPERM, "%s", result.message);
	found.limits[LIMIT_TIMEOUT] = plan->limits[LIMIT_TIMEOUT];
	*offer = found;
	return 0;
}
