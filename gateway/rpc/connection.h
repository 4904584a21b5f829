/* What connection.c and slots.c share. */
#pragma once

#include "gateway/rpc/worker.h"

#define CALLS_MAX 256

/* A worker, and the call that it is serving. */
struct slot {
	json_t *id;      /* NULL once it has replied */
	bool idle;       /* it waits for another run */
	unsigned reuses; /* left */
	pid_t pid;
	struct rpc_peer worker;
};

struct connection {
	const struct gateway *gateway;
	struct rpc_peer client;
	bool reading;  /* the client may send more */
	bool skipping; /* the rest of a line that was too long */
	uint64_t line_deadline;
	uint64_t idle_until;
	size_t own_backlog;
	struct slot slots[2 * CALLS_MAX]; /* a worker outlives its reply for a moment */
	size_t count;
};

struct slot *slots_find(struct connection *connection, json_t *id);
bool slots_are_full(const struct connection *connection);

/* Gives the call to the idle worker, or to a new one. */
int slots_assign(struct connection *connection, struct call *call);

/* A worker has replied. */
void slots_retire(struct connection *connection, struct slot *slot);

/* Dismisses the idle worker once its time is up, or the client can send no more. */
void slots_tend_idle(struct connection *connection);
