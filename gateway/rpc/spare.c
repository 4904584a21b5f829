#include "gateway/rpc/spare.h"

#include "launcher/create.h"

void
spare_remember(struct spare *spare, struct run *run)
{
	spare_release(spare);
	request_release_home(&run->plan);
	spare->model = run->plan;
	plan_init(&run->plan);
}

void
spare_build(struct spare *spare)
{
	struct sandbox_options options = SANDBOX_DEFAULTS;

	options.spare = true;
	if (!spare->sandbox && spare->model.engine == PLAN_ENGINE_NATIVE &&
	    plan_early_steps(&spare->model) > 0)
		sandbox_create(&spare->model, &options, &spare->sandbox);
}

void
spare_release(struct spare *spare)
{
	sandbox_destroy(spare->sandbox);
	request_release(&spare->model);
	plan_free(&spare->model);
	*spare = (struct spare){ 0 };
}
