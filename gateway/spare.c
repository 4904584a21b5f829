#include "gateway/spare.h"

#include "base/pages.h"
#include "policy/request/request.h"

void
spare_remember(struct spare *spare, struct plan *plan)
{
	spare_free(spare);
	spare->has_model = true;
	spare->model = *plan;
	spare->model.argv = spare->model.environment = (struct strings){ 0 };
}

static int
start(const struct spare *spare, const struct plan *plan, bool ahead, struct run **run)
{
	struct heritage heritage;

	heritage_init(&heritage);
	memcpy(heritage.streams, spare->plumbing.command, sizeof(heritage.streams));
	heritage.quiet = heritage.recurs = true;
	heritage.ahead = ahead;
	return engine_start(plan, LAUNCHER_VIA_AUTO, &heritage, run);
}

void
spare_build(struct spare *spare)
{
	if (spare->run || !spare->has_model || spare->model.engine != PLAN_ENGINE_NATIVE ||
	    plan_settled_steps(&spare->model) == 0 || plumbing_open(&spare->plumbing) < 0)
		return;
	start(spare, &spare->model, true, &spare->run);
	pages_warm();
}

void
spare_foresee(void *spare, const struct plan *draft)
{
	struct run *run = ((struct spare *)spare)->run;

	if (run)
		run->engine->foresee(run, draft);
}

int
spare_start(struct spare *spare, const struct plan *plan, struct run **run)
{
	int status;

	*run = TAKE(spare->run);
	status = *run ? (*run)->engine->resume(*run, plan) : -ESTALE;
	if (status != -ESTALE)
		return status;
	launcher_release(TAKE(*run));
	return start(spare, plan, false, run);
}

void
spare_free(struct spare *spare)
{
	launcher_release(spare->run);
	if (spare->has_model) {
		request_release(&spare->model);
		plan_free(&spare->model);
	}
	plumbing_close(&spare->plumbing);
	*spare = SPARE_NONE;
}
