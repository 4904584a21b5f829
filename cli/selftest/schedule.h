/* Holds many trials, a few at a time, each in a process of its own. */
#pragma once

#include <sys/types.h>

#include "cli/selftest/judge.h"

struct job {
	const struct trial *trial;
	const struct policy_level *level; /* NULL for a control */
	const struct job *control;        /* which must succeed first; NULL for a control */
	struct finding finding;
	enum {
		JOB_WAITING,
		JOB_RUNNING,
		JOB_DONE
	} state;
	pid_t worker;
	int report; /* the pipe on which the worker sends its finding */
};

/*
 * Makes the stage's directory, fills in each job's finding, and removes the directory.
 * SIGINT, SIGTERM, SIGHUP and SIGQUIT take effect once everything is cleaned up.
 */
int schedule_run(struct stage *stage, struct job *jobs, size_t count);
