/* A call's method and parameters, checked. */
#pragma once

#include "base/buffer.h"
#include "plan/json.h"
#include "policy/request/request.h"

#define CALL_FETCHED_MAX (32 << 20) /* bytes of a body */

enum method {
	METHOD_RUN,
	METHOD_FETCH,
	METHOD_EXPLAIN,
	METHOD_CANCEL,
	METHOD_COUNT,
};

/* It points into the message that it was read from. */
struct call {
	struct arena arena;
	enum method method;
	unsigned serial;     /* among those of its worker */
	json_t *id, *target; /* `target` is the id to cancel */
	json_t *parameters;
	struct request request;
	const char *command, *url;
	struct buffer input;
	uint64_t timeout_ms, max_output;
	bool stream;
};

/* Returns the method, or -ENOENT. */
int call_find_method(const char *name);

/* Fills a call in which only `method` and `id` are set. `parameters` may be NULL. */
int call_read(struct call *call, json_t *parameters);

void call_free(struct call *call);

#define AUTO_CALL __attribute__((cleanup(call_free)))
