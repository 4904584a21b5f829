/*
 * The supervisor's watch over what the kernel does not limit for it: growth of the work
 * directory always, and memory and tasks where there is no cgroup. It works from outside,
 * in short steps, so that the supervisor stays awake and a short run pays next to nothing.
 * While the sandbox is idle, it does little more than check that it still is.
 */
#pragma once

#include <sys/types.h>

#include "launcher/watch/sample.h"
#include "plan/plan.h"

struct watch;

/*
 * Call it before the command can run. It notes the starting point and takes no time.
 * `has_cgroup` leaves memory and tasks to the kernel. The arguments must outlive the watch.
 * Free it even if this fails.
 */
int watch_create(const struct sandbox_plan *plan, const uint64_t limits[LIMIT_COUNT],
		 bool has_cgroup, pid_t init, struct watch **watch);

/* The command is starting. Takes the descriptors over. */
void watch_begin(struct watch *watch, const struct watch_view *view);

/* Does what is due, for a few milliseconds at most. Returns when to call again (base/clock.h). */
uint64_t watch_step(struct watch *watch, struct watch_report *report);

/* When this is readable, an idle sandbox has begun to run: call watch_wake(). */
int watch_fd(const struct watch *watch);

/* Watches closely again, as at the start. Returns when to call watch_step(). */
uint64_t watch_wake(struct watch *watch);

/* For a kept sandbox, which goes on: forgets that these LIMIT_BIT()s were met or exceeded. */
void watch_forget(struct watch *watch, uint32_t limits, struct watch_report *report);

/* The LIMIT_BIT()s that it has met since the last call. */
uint32_t watch_take_reached(struct watch *watch);

/* The last look, once every process has gone: a quick writer may have beaten the steps. */
void watch_finish(struct watch *watch, struct watch_report *report);

void watch_free(struct watch *watch); /* takes NULL */
