/*
 * The supervisor's watch over what the kernel does not limit for it: growth of the work
 * directory always, and memory and tasks where there is no cgroup. It works from outside,
 * in short steps, so that the supervisor stays awake and a short run pays next to nothing.
 */
#pragma once

#include "launcher/watch/sample.h"

struct watch;

/*
 * Call it before the command can run. It notes the starting point and takes no time.
 * `has_cgroup` leaves memory and tasks to the kernel. The arguments must outlive the watch.
 */
int watch_create(const char *workdir, const uint64_t limits[LIMIT_COUNT], bool has_cgroup,
		 struct watch **watch);

/* The command is starting. Takes the descriptors over. */
void watch_begin(struct watch *watch, const struct watch_view *view);

/* Does what is due, for a few milliseconds at most. Returns when to call again (base/clock.h). */
uint64_t watch_step(struct watch *watch, struct watch_report *report);

/* For a kept sandbox, which goes on: forgets that these LIMIT_BIT()s were met or exceeded. */
void watch_forget(struct watch *watch, uint32_t limits, struct watch_report *report);

/* The LIMIT_BIT()s that it has met since the last call. */
uint32_t watch_take_reached(struct watch *watch);

/* The last look, once every process has gone: a quick writer may have beaten the steps. */
void watch_finish(struct watch *watch, struct watch_report *report);

void watch_free(struct watch *watch); /* takes NULL */
