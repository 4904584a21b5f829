#include "launcher/watch/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/watch/growth.h"
#include "launcher/watch/sample.h"

#define FIRST_LOOK_MS 10 /* a run that is shorter pays only for the last look */
#define SCRATCH_INTERVAL_MS 200

struct watch {
	const uint64_t *limits;
	bool has_cgroup;
	struct watch_view view;
	struct watch_report report;
	struct sampler sampler;
	struct growth *growth; /* NULL without a limit */
	uint64_t sample_due, growth_due, scratch_due;
};

int
watch_create(const char *workdir, const uint64_t limits[LIMIT_COUNT], bool has_cgroup,
	     struct watch **watch)
{
	struct growth *growth = NULL;

	if (workdir && limits[LIMIT_WORK_SIZE] != LIMIT_NONE)
		TRY(growth_create(workdir, limits[LIMIT_WORK_SIZE], &growth));
	*watch = must(malloc(sizeof(**watch)));
	**watch = (struct watch){
		.limits = limits,
		.has_cgroup = has_cgroup,
		.view = { -1, -1, -1, -1, -1 },
		.growth = growth,
		.sample_due = CLOCK_NEVER,
		.growth_due = CLOCK_NEVER,
		.scratch_due = CLOCK_NEVER,
	};
	return 0;
}

void
watch_begin(struct watch *watch, const struct watch_view *view)
{
	uint64_t first = clock_now_ms() + FIRST_LOOK_MS;

	watch->view = *view;
	if (!watch->has_cgroup && view->proc >= 0)
		watch->sample_due = first;
	if (watch->growth)
		watch->growth_due = first;
	if (view->tmp >= 0 || view->shm >= 0)
		watch->scratch_due = first;
}

static void
check_scratch(struct watch *watch)
{
	if (fd_is_full(watch->view.tmp) || fd_is_full(watch->view.shm))
		watch->report.reached |= LIMIT_BIT(LIMIT_TMP_SIZE);
}

static void
give_report(struct watch *watch, struct watch_report *report)
{
	if (watch->growth && growth_exceeded(watch->growth)) {
		watch->report.exceeded |= LIMIT_BIT(LIMIT_WORK_SIZE);
		watch->growth_due = CLOCK_NEVER;
	}
	watch->report.reached |= watch->report.exceeded;
	*report = watch->report;
}

uint64_t
watch_step(struct watch *watch, struct watch_report *report)
{
	uint64_t now = clock_now_ms();

	/* /tmp is checked whenever we are awake anyway. */
	if (now >= MIN(watch->scratch_due, MIN(watch->sample_due, watch->growth_due)) &&
	    watch->scratch_due != CLOCK_NEVER) {
		check_scratch(watch);
		watch->scratch_due = now + SCRATCH_INTERVAL_MS;
	}
	if (now >= watch->sample_due)
		watch->sample_due =
			sample_take(&watch->sampler, &watch->view, watch->limits, &watch->report);
	if (now >= watch->growth_due)
		watch->growth_due = growth_step(watch->growth, watch->view.proc);
	give_report(watch, report);
	return MIN(watch->scratch_due, MIN(watch->sample_due, watch->growth_due));
}

void
watch_forget(struct watch *watch, uint32_t limits, struct watch_report *report)
{
	watch->report.reached &= ~limits;
	watch->report.exceeded &= ~limits;
	*report = watch->report;
}

uint32_t
watch_take_reached(struct watch *watch)
{
	uint32_t reached;

	check_scratch(watch);
	reached = watch->report.reached;
	watch->report.reached = 0;
	return reached;
}

void
watch_finish(struct watch *watch, struct watch_report *report)
{
	struct watch_view remains = watch->view;

	remains.proc = -1;
	check_scratch(watch);
	if (!watch->has_cgroup)
		sample_take(&watch->sampler, &remains, watch->limits, &watch->report);
	if (watch->growth)
		growth_finish(watch->growth);
	give_report(watch, report);
}

void
watch_free(struct watch *watch)
{
	if (!watch)
		return;
	growth_free(watch->growth);
	fd_close(&watch->view.proc);
	fd_close(&watch->view.tmp);
	fd_close(&watch->view.shm);
	fd_close(&watch->view.segments);
	fd_close(&watch->view.memory);
	free(watch);
}
