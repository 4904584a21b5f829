/* One call of a tool, in a worker. */
#pragma once

#include "gateway/mcp/catalog.h"
#include "gateway/rpc/rpc.h"
#include "policy/request/asked.h"

struct tool_call {
	enum tool tool;
	json_t *arguments;
	const json_t *parameters; /* of the whole call */
	bool stateless;
	bool resumes;                  /* it repeats a call that asked the user */
	bool can_ask;                  /* the client can put a question to its user */
	json_t *progress_token;        /* or NULL */
	const struct request *request; /* of the session */
	const json_t *sandbox;         /* its description */
	const char *since;             /* when the first of this server's sessions was started */
	const char *news;              /* for the result's message; or NULL */
	struct rpc_peer connection;    /* as gateway/rpc/worker.h has it */
};

/* Both return a tool's result. The second is that of a failure, with error_text(). */
json_t *tools_call(struct tool_call *call);
json_t *tools_refuse(void);
