/* One command's account: its id, its plan, and the result that its events and its ending make. */
#pragma once

#include "launcher/protocol.h"
#include "plan/event.h"
#include "run/hints.h"
#include "workspace/guard.h"

struct job {
	char id[RESULT_ID_LENGTH + 1];
	const struct sandbox_plan *plan;
	struct command_plan command;
	struct result result;
	struct event_listener listener;
	const char *spent;         /* the message of the first budget that ran out, or NULL */
	const char *advice;        /* the proxy's first, or NULL */
	struct guard_news news;    /* of the work directory */
	struct findings *findings; /* or NULL, while there are none */
};

/* Gives it a new id, and no command yet. */
void job_init(struct job *job, const struct sandbox_plan *plan, struct event_listener listener);

/* Counts an event in the result, and passes it on to the listener under the job's id. */
void job_hear(struct job *job, struct event event);

/* Makes the result that of a refusal, with error_text(). Only the first refusal counts. */
void job_refuse(struct job *job);

/* Gives the result its outcome, exit status and message. The same for every engine. */
void job_end(struct job *job, const struct ending *ending);

/* Looks for denials at the end of what a command printed. Call it after job_end(). */
void job_read_output(struct job *job, const char *bytes, size_t length);

struct hints job_hints(struct job *job);

/* Adds what the events, the findings and the news have to say. Call it after the last of them. */
void job_add_advice(struct job *job);

void job_free(struct job *job);
