/* One call, from its policy to its reply. */
#pragma once

#include "gateway/rpc/call.h"
#include "gateway/rpc/gateway.h"
#include "gateway/rpc/rpc.h"
#include "gateway/rpc/spare.h"

/* What lasts from one call to the next. */
struct worker {
	const struct gateway *gateway;
	struct rpc_peer connection;
	struct policy policy;
	struct spare spare;
	unsigned calls;
};

void task_serve(struct worker *worker, struct call *call);
