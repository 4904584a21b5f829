#include "launcher/watch/watch.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/watch/growth.h"
#include "launcher/watch/idle.h"
#include "launcher/watch/sample.h"

#define FIRST_LOOK_MS 10 /* a run that is shorter pays only for the last look */
#define SCRATCH_INTERVAL_MS 200
#define IDLE_CHECK_MS 1000
#define STILL_IDLE_CHECK_MS 1500 /* at this rate, 500 idle sandboxes take 2% of a CPU */
#define IDLE_LOOK_MS 60000       /* between the looks that even an idle sandbox gets */

struct watch {
	const uint64_t *limits;
	bool has_cgroup;
	struct watch_view view;
	struct watch_report report;
	struct sampler sampler;
	struct growth *growth; /* NULL without a limit */
	struct idle *idle;
	uint64_t idle_since; /* nothing has run since then; 0 if the sandbox is not idle */
	uint64_t sample_due, growth_due, scratch_due, idle_due;
};

int
watch_create(const struct sandbox_plan *plan, const uint64_t limits[LIMIT_COUNT], bool has_cgroup,
	     pid_t init, struct watch **watch)
{
	*watch = must(malloc(sizeof(**watch)));
	**watch = (struct watch){
		.limits = limits,
		.has_cgroup = has_cgroup,
		.view = { -1, -1, -1, -1, -1 },
		.sample_due = CLOCK_NEVER,
		.growth_due = CLOCK_NEVER,
		.scratch_due = CLOCK_NEVER,
		.idle_due = CLOCK_NEVER,
	};
	if (limits[LIMIT_WORK_SIZE] != LIMIT_NONE)
		TRY(growth_create(plan, limits[LIMIT_WORK_SIZE], &(*watch)->growth));
	return idle_create(init, &(*watch)->idle);
}

static uint64_t
next_look(const struct watch *watch)
{
	return MIN(watch->scratch_due, MIN(watch->sample_due, watch->growth_due));
}

static void
look_closely(struct watch *watch, uint64_t first)
{
	if (!watch->has_cgroup && watch->view.proc >= 0)
		watch->sample_due = MIN(watch->sample_due, first);
	if (watch->growth) {
		watch->growth_due = MIN(watch->growth_due, first);
		growth_wake(watch->growth);
	}
	if (watch->view.tmp >= 0 || watch->view.shm >= 0)
		watch->scratch_due = MIN(watch->scratch_due, first);
	watch->sampler.changed_at = watch->idle_since = 0;
}

void
watch_begin(struct watch *watch, const struct watch_view *view)
{
	watch->view = *view;
	watch->idle_due = clock_deadline(IDLE_CHECK_MS);
	look_closely(watch, clock_deadline(FIRST_LOOK_MS));
}

int
watch_fd(const struct watch *watch)
{
	return idle_fd(watch->idle);
}

uint64_t
watch_wake(struct watch *watch)
{
	idle_end(watch->idle);
	look_closely(watch, clock_deadline(FIRST_LOOK_MS));
	watch->idle_due = clock_deadline(IDLE_CHECK_MS);
	return MIN(next_look(watch), watch->idle_due);
}

static void
check_idle(struct watch *watch, uint64_t now)
{
	bool is_idle = idle_check(watch->idle);

	if (is_idle && !watch->idle_since)
		watch->idle_since = now - IDLE_CHECK_MS;
	if (!is_idle && watch->idle_since)
		look_closely(watch, now);
	watch->idle_due = now + (is_idle ? STILL_IDLE_CHECK_MS : IDLE_CHECK_MS);
}

/* When to take the next look of a kind that has just been taken, and would be due at `due`. */
static uint64_t
put_off(const struct watch *watch, uint64_t due)
{
	return watch->idle_since ? MAX(due, clock_deadline(IDLE_LOOK_MS)) : due;
}

/* What an idle sandbox wrote last must still be walked, however soon that is due. */
static uint64_t
step_growth(const struct watch *watch)
{
	uint64_t due = growth_step(watch->growth, watch->view.proc);

	if (!watch->idle_since)
		return due;
	if (growth_has_seen(watch->growth, watch->idle_since))
		return put_off(watch, due);
	return MAX(due, growth_next_walk(watch->growth));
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

	if (now >= watch->idle_due)
		check_idle(watch, now);
	/* /tmp is checked whenever we look anyway. */
	if (now >= next_look(watch) && watch->scratch_due != CLOCK_NEVER) {
		check_scratch(watch);
		watch->scratch_due = put_off(watch, now + SCRATCH_INTERVAL_MS);
	}
	if (now >= watch->sample_due)
		watch->sample_due = put_off(watch, sample_take(&watch->sampler, &watch->view,
							       watch->limits, &watch->report));
	if (now >= watch->growth_due)
		watch->growth_due = step_growth(watch);
	give_report(watch, report);
	return MIN(next_look(watch), watch->idle_due);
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
	/* A refused fork leaves no trace. The command that has just ended had a task too. */
	if (!watch->has_cgroup && sample_tasks(&watch->view) + 1 >= watch->limits[LIMIT_TASKS])
		watch->report.reached |= LIMIT_BIT(LIMIT_TASKS);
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
	idle_free(watch->idle);
	growth_free(watch->growth);
	fd_close(&watch->view.proc);
	fd_close(&watch->view.tmp);
	fd_close(&watch->view.shm);
	fd_close(&watch->view.segments);
	fd_close(&watch->view.memory);
	free(watch);
}
