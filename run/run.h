/*
 * A run's one owner: of its plan, its sandbox, its proxy, its events and its audit line.
 *
 *     run_init   run_decide   run_open_log   run_create   run_exec   run_poll ...   run_finish
 *
 * Each step that fails makes the job's result a refusal. The front end then skips to run_finish(),
 * reports the result, and calls run_destroy().
 */
#pragma once

#include <poll.h>

#include "audit/audit.h"
#include "launcher/sandbox.h"
#include "policy/marks.h"
#include "policy/request/request.h"
#include "run/approvals.h"
#include "run/job.h"

struct run {
	struct sandbox_plan plan;
	struct job job;
	struct sandbox *sandbox; /* from run_create() on */
	bool answers;            /* set it if the listener calls run_answer() for each question */
	bool holds_events;       /* set it while the listener can take no more of the proxy's */

	struct audit audit;                                   /* the rest is private */
	void (*send_answer)(struct run *run, json_t *answer); /* if the proxy is a session's */
	struct proxy_client *proxy;
	struct registry *registry;
	struct approvals approvals;
	struct guard guard;
	struct marks_file marks; /* open if the plan has sources */
	bool has_started;
};

void run_init(struct run *run, struct event_listener listener);

/* Makes the plans. Without it, as under osabox-bwrap, the front end fills them in. */
int run_decide(struct run *run, const struct request *request, const struct policy *policy);

/* Call it after a refusal too, which is logged like any other run. */
int run_open_log(struct run *run);

/* Makes the snapshot, and then the sandbox. Takes `spare`, which may be NULL, and uses it if it
 * fits. */
int run_create(struct run *run, struct sandbox_options options, struct sandbox *spare);

int run_exec(struct run *run, const struct inherited *inherited);

/*
 * One turn of the loop. Waits for the sandbox, the proxy, one of the front end's own `waits`, or
 * `wake_at`, and does the run's own share. Returns false once the command has ended.
 */
bool run_poll(struct run *run, struct pollfd *waits, size_t count, uint64_t wake_at);

void run_control(struct run *run, enum request_type type, uint32_t value);

/* To an EVENT_APPROVAL or EVENT_CALL: see netproxy/client/protocol.h. */
void run_answer(struct run *run, json_t *answer);
void run_refuse_question(struct run *run, const struct event *question); /* for want of a gateway */

/* Gives the job's result the marks that the session has by now. */
void run_note_marks(struct run *run, struct job *job);

/* Of a kept sandbox: the LIMIT_BIT()s that it has met since the last call. */
uint32_t run_take_reached(struct run *run);

/* Ends the proxy, checks the work directory, completes the result and logs it. */
void run_finish(struct run *run);

/* Takes the sandbox down, which is slow. The plans and the result last until run_free(). */
void run_destroy(struct run *run);
void run_free(struct run *run);

/* Builds the plan's sandbox, sets the command up without starting it, and says how that went. */
int run_probe(struct run *run, enum launcher_via via, struct enforcement *enforcement);
