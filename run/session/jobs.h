/* A session's commands: each one's start in the kept sandbox, its time, output and log line. */
#pragma once

#include "run/run.h"
#include "run/session/exposed.h"
#include "run/session/peer.h"

#define JOBS_ENDED_MAX 64 /* of which the result and the output are kept */

struct jobs {
	struct run *run;
	int init;           /* the channel on which it takes REQUEST_START_JOB */
	bool init_is_stuck; /* it has not ended a job when it was told to */
	struct exposed exposed;
	char unsaid[ERROR_TEXT_MAX];
	uint32_t last_number;
	struct session_job *items[KEPT_JOBS_MAX + JOBS_ENDED_MAX + 1]; /* the oldest first */
	size_t count;
};

/*
 * Starts what the peer asks for, and replies to it. `decide` makes the command's plan, and may
 * replace the sandbox. The question's streams stay the caller's.
 */
void jobs_exec(struct jobs *jobs, struct peer *peer, const struct session_question *question,
	       int (*decide)(void *context, const struct session_question *question,
			     struct command_plan *command),
	       void *context);

/* Keeps news for the caller of the next command to end. */
void jobs_say_later(struct jobs *jobs, const char *news);

/* These act on the peer's own command in the foreground, if it has one. */
bool jobs_has_own(const struct jobs *jobs, const struct peer *peer);
void jobs_control_own(struct jobs *jobs, struct peer *peer, enum request_type type, uint32_t value);
void jobs_keep_output(struct jobs *jobs, struct peer *peer, int fds[2]);
void jobs_detach(struct jobs *jobs, struct peer *peer); /* call it before the peer is freed */

/* These act on the job that the question names. */
int jobs_control(struct jobs *jobs, const struct session_question *question);
int jobs_unread(struct jobs *jobs, const struct session_question *question);
int jobs_write(struct jobs *jobs, const struct session_question *question);

/* Replies to the peer's read, unless there is still reason to wait. */
void jobs_read(struct jobs *jobs, struct peer *peer);

json_t *jobs_describe(const struct jobs *jobs);
size_t jobs_running(const struct jobs *jobs, bool foreground_only);

/* Passes on an event of the proxy's. Returns false if nobody is there to answer a question. */
bool jobs_hear(struct jobs *jobs, const struct event *event);

/* The first returns when to wake regardless. */
uint64_t jobs_wait(const struct jobs *jobs, struct waits *waits);
void jobs_step(struct jobs *jobs, const struct waits *waits);

/* The sandbox has ended, and with it every job. */
void jobs_end_all(struct jobs *jobs, const struct ending *ending);

/* After that, if another is to be built. The ended jobs then refer to their plan's new place. */
void jobs_leave_sandbox(struct jobs *jobs, const struct sandbox_plan *moved);
void jobs_free(struct jobs *jobs);
