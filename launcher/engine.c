/* Chooses the engine. */
#include "launcher/engine.h"

#include <poll.h>

#include "base/clock.h"

int
engine_start(const struct plan *plan, enum launcher_via via, const struct heritage *heritage,
	     struct run **run)
{
	if (plan->engine != PLAN_ENGINE_NONE && plan->engine != PLAN_ENGINE_NATIVE)
		return error_set(-ENOTSUP, "this Osabox has no %s engine. Use `engine = native`.",
				 plan_engine_names[plan->engine]);
	if (via == LAUNCHER_VIA_HELPER)
		return error_set(-ENOTSUP, "this Osabox has no helper. Use --via direct.");
	return native_engine.start(plan, heritage, run);
}

void
engine_wait(struct run *run)
{
	do
		poll(&(struct pollfd){ .fd = run->fd, .events = POLLIN }, 1,
		     clock_timeout(run->wake_at));
	while (run->engine->step(run) != RUN_ENDED);
}

int
launcher_probe(const struct plan *plan, enum launcher_via via, struct launcher_offer *offer)
{
	const struct heritage nothing = { .streams = { -1, -1, -1 } };
	struct plan walls = *plan;
	struct launcher_offer found;
	struct result result = { 0 };
	struct run *run;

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
