/*
 * The gateway socket: JSON-RPC, as osabox-socket(7) has it.
 *
 *   osabox serve, or osaboxd      accepts                                     listen.c
 *    `- connection                reads calls, and routes lines both ways     connection.c
 *        `- worker                one a call: policy, plan, engine, reply     worker.c
 *            `- init ── command
 *
 * A call lives in a process of its own, so it can harm no other, and leaves no memory behind.
 * Each process ends what is below it when the socket to the one above it closes.
 */
#pragma once

#include "launcher/launcher.h"
#include "plan/json.h"

struct gateway {
	const char *socket; /* its path, absolute */
	const char *policy; /* or NULL */
	bool system;        /* started by the helper: the user's own policy does not count */
	json_t *(*explain)(const struct plan *plan, const struct launcher_offer *offer);
};

/* Listens until SIGTERM, SIGINT or SIGHUP. */
int gateway_listen(const struct gateway *gateway);

/* Serves one connection until it has closed and its calls have ended. */
void gateway_serve(const struct gateway *gateway, int socket);
