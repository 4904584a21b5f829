/*
 * Puts the session's requests that wait for a person to the client's user. An answer is taken only
 * from the protocol's own fields, which the client fills in, and never from a tool's arguments.
 */
#pragma once

#include "gateway/rpc/rpc.h"

struct elicit {
	const char *run; /* the session's id */
	json_t *waiting; /* the request that is being asked about, or NULL */
	json_t *id;      /* of our question to the client, while that is open; or NULL */
};

/* Whether a client with these capabilities can show its user a form. */
bool elicit_is_offered(const json_t *capabilities);

/* Keeps `waiting` while it waits, and else takes the oldest. Withdraws a question that is stale. */
void elicit_look(struct elicit *elicit, struct rpc_peer *connection);

/* After `initialize`: asks about `waiting`, unless that is done, and takes the client's response.
 */
void elicit_ask(struct elicit *elicit, struct rpc_peer *connection);
int elicit_hear(struct elicit *elicit, const json_t *response);

/*
 * With no state: the result that asks about `waiting`, and takes `state`. The client then repeats
 * the call, and the second function carries out its answer and returns that state, or NULL.
 */
json_t *elicit_interrupt(const struct elicit *elicit, json_t *state);
json_t *elicit_resume(const struct elicit *elicit, const json_t *parameters);

void elicit_end(struct elicit *elicit, struct rpc_peer *connection);
