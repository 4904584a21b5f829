/*
 * Notices when the host replaces a protected or hidden path. Such a path is covered by a mount,
 * and a mount belongs to a file, not to its name. A program outside that saves by renaming, as
 * git and sed do, leaves a new file under that name which nothing covers.
 */
#pragma once

#include "plan/plan.h"

struct covers;

/* Call it before the plan's mounts are made. Gives NULL if no file of the host's is covered. */
int covers_watch(const struct sandbox_plan *plan, struct covers **covers);

/* These take NULL. The first gives what to poll, or -1; the second a replaced path, or NULL. */
int covers_fd(const struct covers *covers);
const char *covers_check(struct covers *covers);
void covers_free(struct covers *covers);
