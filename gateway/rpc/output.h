/* One of a command's output streams: kept up to a cap, or passed on as it comes. */
#pragma once

#include "gateway/rpc/call.h"
#include "gateway/rpc/rpc.h"

struct output {
	const char *name; /* "stdout" or "stderr" */
	const struct call *call;
	struct rpc_peer *connection;
	int fd; /* the pipe, or -1 once it has ended */
	struct buffer kept;
	struct buffer tail; /* its last bytes: `keep_tail` of them, or more for the hints */
	uint64_t room;
	bool truncated;
};

struct output output_from(int pipe, const char *name, const struct call *call,
			  struct rpc_peer *connection);

/* One read. Returns whether it got something. */
bool output_read(struct output *output);

/* Adds a line of Osabox's own, whatever the cap. */
void output_say(struct output *output, const char *message);

/*
 * Takes what is still in the pipe, which stays open if it has not ended. Of a stream, nothing is
 * kept after that.
 */
void output_drain(struct output *output);

/* Adds its fields to the result that is being queued. */
void output_add_to_result(struct output *output);

void output_free(struct output *output);
