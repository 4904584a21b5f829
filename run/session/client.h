/*
 * What a front end can do with a session. The replies are JSON objects as osabox-socket(7) shows
 * them, and are the caller's to release. -ESRCH: there is no such session, and the message says
 * why.
 */
#pragma once

#include "run/run.h"
#include "run/session/protocol.h"
#include "run/session/server.h"

/*
 * From now on, this process reaches only the sessions that a gateway with this socket and this
 * policy file could have started. The others give -EPERM. Both paths stay the caller's.
 */
void session_act_for_gateway(const char *socket, const char *policy);

/*
 * Starts the session's process, which outlives this one. Returns 1, or 0 if the session is there
 * already with the same plan. The reply is `explain`'s, with the session's own fields.
 */
int session_start(const struct session_spec *spec, json_t **reply);

/* Returns a descriptor. The session ends once that is closed, even if this process is killed. */
int session_tie(const char *name);

/* Returns once nothing of it is left. */
int session_stop(const char *name);

/* A list of what session_start() would give, for each session that is running. */
json_t *session_list(void);

/*
 * One question and its reply, for ASK_JOBS, ASK_READ, ASK_WRITE, ASK_CONTROL_JOB and ASK_PUBLISH.
 * What a read gives is added to `data`; it and `reply` may be NULL. The wait ends with -EINTR once
 * `interrupt` is readable, unless that is -1.
 */
int session_ask(const char *name, enum session_ask type, const struct session_question *question,
		int interrupt, json_t **reply, struct buffer *data);

/* Starts a job in the background. Of `request`, a session takes what struct session_question says.
 */
int session_start_job(const char *name, const struct request *request, bool tty, json_t **reply);

/*
 * Makes `run`, which is fresh from run_init(), that of a command in the foreground of the session.
 * It takes the place of run_decide(), run_open_log() and run_create(), and the rest is as for any
 * run. The request must last until run_exec(), after which the run has the session's plan.
 */
int session_attach(struct run *run, const char *name, const struct request *request);

/*
 * Once the command has ended and its output is read: hands over the pipes of its stdout and
 * stderr, or -1, so that what its children print goes to the job's buffer. They stay the caller's.
 */
void session_keep_output(struct run *run, const int pipes[2]);
