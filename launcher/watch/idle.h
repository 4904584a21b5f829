/*
 * Notices that a sandbox is idle, and that it has stopped being so. A sandbox takes memory, tasks
 * or disk only by running, and the kernel counts each process's CPU time to the nanosecond. While
 * that time stands still, there is nothing new to measure.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

struct idle;

/* Every process of the sandbox must descend from `init`. */
int idle_create(pid_t init, struct idle **idle);

/* Whether none of its processes has run since the last call. If in doubt, it says no. */
bool idle_check(struct idle *idle);

/*
 * Readable once a process of an idle sandbox has run through a tick of the kernel's clock. A
 * shorter turn, which is enough to start another process, shows only in the next idle_check().
 */
int idle_fd(const struct idle *idle);

void idle_end(struct idle *idle);  /* idle_fd() is quiet until the sandbox is found idle again */
void idle_free(struct idle *idle); /* takes NULL */
