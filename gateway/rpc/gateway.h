/*
 * The gateway socket: JSON-RPC, as osabox-socket(7) has it.
 *
 *   osabox serve, or osaboxd      accepts, or copies stdin and stdout         listen.c
 *    `- connection                reads calls, and routes lines both ways     connection.c
 *        `- worker                a call at a time: one run, in run/          worker.c, task.c
 *            `- init ── command
 *
 * A session is a process of its own, which outlives all of these, and a worker is its client. A
 * command in its foreground is a run like any other; the other methods are in sessions.c.
 *
 * A call has a process to itself, so it can harm no other. One worker stays after its reply, for
 * the next run, and meanwhile builds most of that run's sandbox (spare.c). Each process ends what
 * is below it when the socket to the one above it closes.
 */
#pragma once

#include "gateway/rpc/rpc.h"

struct connection;

struct gateway {
	const char *socket;   /* its path, absolute */
	const char *policy;   /* or NULL */
	bool system;          /* started by the helper: the user's own policy does not count */
	bool ends_with_input; /* the end of the client's input cancels its calls */

	/*
	 * Serves other methods than the gateway's own, unless it is NULL. `id` and `parameters` may
	 * be NULL. Returns 0, or the code of the error.
	 */
	enum rpc_code (*take)(void *context, struct connection *connection, json_t *id,
			      const char *method, json_t *parameters);
	void *context;

	/* Makes the reply for an error in those methods' protocol, unless it is NULL. */
	json_t *(*error)(json_t *id, enum rpc_code code, const char *message);
};

/* Listens until SIGTERM, SIGINT or SIGHUP. */
int gateway_listen(const struct gateway *gateway);

/* Serves one connection on stdin and stdout, or stops at those signals. The caller then exits. */
int gateway_serve_stdio(struct gateway *gateway);

/* Serves one connection until it has closed and its calls have ended. */
void gateway_serve(const struct gateway *gateway, int socket);
