#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "selftest/protocol.h"

/* An action returns 0 if it got through, or the negative errno that stopped it. */
struct action {
	const char *name;
	int (*run)(const char *argument);
	bool in_child; /* it changes its process, and so needs one of its own */
};

/* Each table ends with a row of zeroes. */
extern const struct action file_actions[], kernel_actions[], network_actions[], resource_actions[],
	session_actions[];

/* The probe's parent and grandparent, or 0. In the control they are stand-ins that it has forked.
 */
extern struct ancestors {
	pid_t reaper, init;
} probe_ancestors;

static inline int
probe_status(long returned)
{
	return returned < 0 ? -errno : 0;
}
