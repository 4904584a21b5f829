/* JSON-RPC messages, and lines of them on a non-blocking socket. */
#pragma once

#include <poll.h>

#include "base/buffer.h"
#include "plan/json.h"

/* A worker puts one of these marks before each line for its client. */
#define WORKER_REPLY "R" /* the call's last line */
#define WORKER_OTHER "-"
#define WORKER_WITHDRAWAL "W" /* of a question: passed on even if the call is abandoned */

/*
 * The id of a question: this, and then with "-" between them the worker's pid, the call's serial
 * and the proxy's own number. So a late answer to one run is never taken for an answer to the next.
 */
#define WORKER_QUESTION "osabox-"

enum rpc_code {
	RPC_NOT_JSON = -32700,
	RPC_NOT_A_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_BAD_PARAMETERS = -32602,
	RPC_INTERNAL = -32603,
	RPC_NOT_ADMITTED = -32001,
	RPC_TOO_LONG = -32002,
	RPC_BROKEN_POLICY = -32003,
	RPC_REFUSED = -32004,
	RPC_TOO_MANY = -32005,
	RPC_NO_ANSWER = -32006,
	RPC_NO_SESSION = -32007,
	RPC_FILE_FAILED = -32008,
	RPC_UNKNOWN_REVISION = -32022, /* of MCP */
};

#define RPC_SPEAKER "osabox: " /* what say() begins a line with */

/* NULL unless it is a string with no NUL, which would cut a C string short. */
const char *rpc_text(const json_t *value);

/* These take `result`, `data` (or NULL) and `parameters` over. `id` may be NULL. */
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_error(json_t *id, enum rpc_code code, const char *message, json_t *data);
json_t *rpc_request(json_t *id, const char *method, json_t *parameters);

struct rpc_peer {
	int fd;
	struct buffer in, out;
	size_t searched; /* bytes of `in` that are known to hold no newline */
};

/* `longest` bounds a line that comes in. What goes out is bounded by not producing more. */
struct rpc_peer rpc_peer(int fd, size_t longest);
void rpc_close(struct rpc_peer *peer);

/* Queues `mark` (or "") and the message as one line, and takes the message over. */
void rpc_queue(struct rpc_peer *peer, const char *mark, json_t *message);

/*
 * The same for a result with long fields, which would otherwise be held several times over. Begin
 * with the other fields, in an object that is not empty and is taken over. Each field of bytes is
 * named as json_put_bytes() would name it, and is taken out of `bytes` as it is encoded.
 */
void rpc_begin_result(struct rpc_peer *peer, const char *mark, json_t *id, json_t *fields);
void rpc_add_bytes(struct rpc_peer *peer, const char *name, struct buffer *bytes);
void rpc_end_result(struct rpc_peer *peer);

/* Sends what the socket will take. False if the peer has gone. */
bool rpc_flush(struct rpc_peer *peer);

/* The length of the first whole line of `in`, with its newline, or 0. Drop it after use. */
size_t rpc_line(struct rpc_peer *peer);
void rpc_drop(struct rpc_peer *peer, size_t length);

struct pollfd rpc_wait(const struct rpc_peer *peer, bool reading);
