/* A call's method and parameters, checked. */
#pragma once

#include "base/buffer.h"
#include "plan/json.h"
#include "policy/request/request.h"

#define CALL_FETCHED_MAX (32 << 20) /* bytes of a body */
#define CALL_FILE_MAX (32 << 20)    /* bytes that one file.read gives */

enum method {
	METHOD_RUN,
	METHOD_FETCH,
	METHOD_EXPLAIN,
	METHOD_CANCEL,
	METHOD_CHANGES,
	METHOD_UNDO,
	METHOD_ACCEPT,
	METHOD_SESSION_START, /* this and the rest are about sessions */
	METHOD_SESSION_EXEC,
	METHOD_SESSION_PUBLISH,
	METHOD_SESSION_LIST,
	METHOD_SESSION_STOP,
	METHOD_JOB_READ,
	METHOD_JOB_WRITE,
	METHOD_JOB_RESIZE,
	METHOD_JOB_KILL,
	METHOD_FILE_READ,
	METHOD_FILE_WRITE,
	METHOD_COUNT,
};

/* It points into the message that it was read from. A number that is LIMIT_NONE was not given. */
struct call {
	struct arena arena;
	enum method method;
	unsigned serial;     /* among those of its worker */
	json_t *id, *target; /* `target` is the id to cancel */
	json_t *parameters;
	struct request request;
	const char *command, *url, *job, *path, *run;
	struct strings paths;
	struct buffer input; /* `stdin` or `data` */
	uint64_t timeout_ms, max_output, idle_ms, length, mode;
	uint64_t keep_tail, offset, wait_ms, rows, columns, signal, port, host_port; /* or 0 */
	bool stream, background, tty, close, force, diff, held;
};

/* Returns the method, or -ENOENT. */
int call_find_method(const char *name);

bool call_is_for_changes(const struct call *call);
bool call_is_for_sessions(const struct call *call);

/* Whether a worker that has served one such call may serve another. */
bool call_shares_worker(const struct call *call);

/* Fills a call in which only `method` and `id` are set. `parameters` may be NULL. */
int call_read(struct call *call, json_t *parameters);

void call_free(struct call *call);

#define AUTO_CALL __attribute__((cleanup(call_free)))
