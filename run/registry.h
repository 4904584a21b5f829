/*
 * How `osaboxctl ps`, `kill` and `approve` find live runs. Each supervisor listens on an abstract
 * socket named after its run, so nothing outlives the run, and no sandbox, having a network
 * namespace of its own, can call it. It serves only its own uid and root.
 *
 * A supervisor never waits for a caller, so it reads nothing: the caller's own address is the
 * request. One that begins with REGISTRY_KILLER asks to end the run. REGISTRY_LISTER asks what
 * waits for a person, and REGISTRY_JUDGE is followed by a ticket (run/approvals.h). Any other gets
 * the run's description. Answers are sent as far as the socket has room for them.
 */
#pragma once

#include "launcher/sandbox.h"
#include "run/approvals.h"

#define REGISTRY_RUN "osabox/run/"
#define REGISTRY_KILLER "osabox/kill/"
#define REGISTRY_LISTER "osabox/approvals/"
#define REGISTRY_JUDGE "osabox/verdict/"

enum registry_answer {
	ANSWER_DIAG, /* with a slot for the sandbox's SANDBOX_FD_DIAG */
	/* A text of JSON: the fields of audit_describe(), `level`, `age_ms`, `init`, `proxy`,
	 * `kept` and `published`. */
	ANSWER_DESCRIPTION,
	ANSWER_WAITING, /* a text of JSON for each request that waits, the oldest first */
	ANSWER_VERDICT, /* a text: why the ticket was not taken, or "" */
};

extern const struct protocol registry_answers;

/*
 * All three must last until the final registry_step(). A failure gives NULL,
 * which the others accept, and only hides the run.
 */
struct registry *registry_open(const struct job *job, const struct sandbox *sandbox,
			       struct approvals *approvals);

/* Takes over a session's list of published ports, to be told to callers. */
void registry_set_published(struct registry *registry, json_t *published);

/* What to poll, or -1. */
int registry_fd(const struct registry *registry);

/* Serves whoever has called. True if one asked to kill the run: send REQUEST_CANCEL. */
bool registry_step(struct registry *registry);

/* `osaboxctl kill` returns upon this, so write the run's audit line first. */
void registry_close(struct registry *registry);

enum registry_request {
	REGISTRY_DESCRIBE,
	REGISTRY_KILL,
};

/*
 * The caller's end: a non-blocking connection, or a negative errno and no message. -ECONNREFUSED
 * means that there is no such run. Anybody can listen under any name: ask socket_peer() who does.
 */
int registry_call(const char *id, enum registry_request request);

/* Appends to `list` the requests that wait in that run of `owner`. They may hold anything. */
void registry_list_waiting(const char *id, uid_t owner, json_t *list);

/* Answers one of them, and returns once the run has taken the answer. */
int registry_judge(const char *id, uid_t owner, const char *approval, enum verdict verdict);
