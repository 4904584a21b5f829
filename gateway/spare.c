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

void
spare_build(struct spare *spare)
{
	struct heritage heritage;

	if (spare->run || !spare->has_model || spare->model.engine != PLAN_ENGINE_NATIVE ||
	    plan_settled_steps(&spare->model) == 0)
		return;
	heritage_init(&heritage);
	heritage.ahead = heritage.quiet = true;
	engine_start(&spare->model, LAUNCHER_VIA_AUTO, &heritage, &spare->run);
	pages_warm();
}

int
spare_start(struct spare *spare, const struct plan *plan, const struct heritage *heritage,
	    struct run **run)
{
	int status;

	*run = TAKE(spare->run);
	status = *run ? (*run)->engine->resume(*run, plan, heritage) : -ESTALE;
	if (status != -ESTALE)
		return status;
	launcher_release(TAKE(*run));
	return engine_start(plan, LAUNCHER_VIA_AUTO, heritage, run);
}

void
spare_free(struct spare *spare)
{
	launcher_release(spare->run);
	if (spare->has_model) {
		request_release(&spare->model);
		plan_free(&spare->model);
	}
	*spare = (struct spare){ 0 };
}
