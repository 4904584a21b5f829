/*
 * How `osaboxctl ps` and `kill` find live runs. Each supervisor listens on an abstract socket
 * named after its run, so nothing outlives the run, and no sandbox, having a network namespace
 * of its own, can call it. It serves only its own uid and root.
 *
 * A supervisor never waits for a caller, so it reads nothing: the caller's own address is the
 * request. One that begins with REGISTRY_KILLER asks to end the run. Any other is sent the answers
 * below, as far as the socket has room for them.
 */
#pragma once

#include "launcher/sandbox.h"
#include "run/job.h"

#define REGISTRY_RUN "osabox/run/"
#define REGISTRY_KILLER "osabox/kill/"

enum registry_answer {
	ANSWER_DIAG, /* with a slot for the sandbox's SANDBOX_FD_DIAG */
	/* A text of JSON: the fields of audit_describe(), `level`, `age_ms`, `init`, `proxy`,
	 * `kept` and `published`. */
	ANSWER_DESCRIPTION,
};

extern const struct protocol registry_answers;

/*
 * The job and the sandbox must last until the final registry_step(). A failure gives NULL,
 * which the others accept, and only hides the run.
 */
struct registry *registry_open(const struct job *job, const struct sandbox *sandbox);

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
