/*
 * For --why: init looks at the paths that a command names, and notes those that the sandbox will
 * not give it. This decides nothing, so a command that changes a path meanwhile only misleads its
 * own hints.
 */
#pragma once

#include <linux/seccomp.h>

#include "plan/finding.h"
#include "plan/plan.h"

struct observer {
	const struct sandbox_plan *plan;
	struct findings *findings;
};

/*
 * Returns false if the call is none of watched_calls in launcher/seccomp/calls.c. `thread` is the
 * caller's directory in /proc, or negative.
 */
bool observe_call(const struct observer *observer, int thread, const struct seccomp_data *call);

/* Notes why execvp() failed. */
void observe_failed_exec(const struct observer *observer, const char *command);
