/* What a protocol other than the gateway's can do with a connection: see `take` in gateway.h. */
#pragma once

#include "gateway/rpc/rpc.h"

struct connection;

/* Takes the message over. */
void connection_reply(struct connection *connection, json_t *message);

/*
 * Forks a worker, which sends lines on `socket` as worker.h describes, and is used once. Returns 0,
 * or the code of the error.
 */
enum rpc_code connection_start(struct connection *connection, json_t *id,
			       void (*work)(void *context, int socket), void *context);

/* Ends the input of the call's worker, if it has one, and passes on no more of its lines. */
void connection_abandon(struct connection *connection, json_t *id);
