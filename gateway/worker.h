/*
 * The process that serves one call. It sends the connection lines for the client, each behind a
 * mark, and gets the client's answers to its questions, a line of `true` to cancel, and one of
 * `false` once the client can answer no more.
 */
#pragma once

#include "gateway/call.h"
#include "gateway/gateway.h"

#define WORKER_REPLY "R" /* the call's last line */
#define WORKER_OTHER "-"

/* The id of a question: this, the worker's pid, "-", and the proxy's own number for it. */
#define WORKER_QUESTION "osabox-"

void worker_serve(const struct gateway *gateway, struct call *call, int socket);

/*
 * A spare: builds most of a sandbox for a `run` with the parameters `model`, and then serves the
 * `run` whose `id` and `params` come as its first line. Any other line dismisses it.
 */
void worker_stand_by(const struct gateway *gateway, json_t *model, int socket);
