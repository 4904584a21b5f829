#include "launcher/init/main.h"

#include "launcher/init/init.h"
#include "launcher/init/jobs.h"
#include "launcher/init/reaper.h"

void
init_main(struct setup *setup, const struct stage *stages)
{
	struct ending ending = { 0 };

	init_set_up(setup, stages);
	if (setup->plan->kept)
		jobs_serve(setup, &ending);
	else if (setup->command.argv.count > 0)
		reaper_run(setup, &ending);
	report_ending(setup->channel, &ending);
	_exit(0);
}
