/* Holds many batches, a few at a time, each in a process of its own. */
#pragma once

#include <sys/types.h>

#include "cli/selftest/judge.h"

struct job {
	const struct batch *batch;
	const struct policy_level *level; /* NULL for a control */
	struct finding findings[BATCH_MAX];
	enum {
		JOB_WAITING,
		JOB_RUNNING,
		JOB_DONE
	} state;
	pid_t worker;
	int report; /* a file in memory, where the worker leaves its findings */
};

/*
 * Makes the stage's directory, fills in each job's findings, and removes the directory.
 * SIGINT, SIGTERM, SIGHUP and SIGQUIT take effect once everything is cleaned up.
 */
int schedule_run(struct stage *stage, struct job *jobs, size_t count);
