/*
 * The process that serves one call at a time. It sends the connection lines for the client, each
 * behind a mark, and gets the client's answers to its questions, a line of `true` to cancel, and
 * one of `false` once the client can answer no more.
 *
 * After a `run` it waits for another, as a line with `call`, its id, and `params`, until its input
 * ends.
 */
#pragma once

#include "gateway/rpc/call.h"
#include "gateway/rpc/gateway.h"
#include "gateway/rpc/rpc.h"
#include "gateway/rpc/spare.h"

#define WORKER_REPLY "R" /* the call's last line */
#define WORKER_OTHER "-"

/*
 * The id of a question: this, and then with "-" between them the worker's pid, the call's serial
 * and the proxy's own number. So a late answer to one run is never taken for an answer to the next.
 */
#define WORKER_QUESTION "osabox-"

/* What lasts from one call to the next. */
struct worker {
	const struct gateway *gateway;
	struct rpc_peer connection;
	struct policy policy;
	struct spare spare;
	unsigned calls;
};

/* worker.c */
void worker_main(const struct gateway *gateway, struct call *call, int socket);

/* task.c: one call, from its policy to its reply. */
void task_serve(struct worker *worker, struct call *call);
