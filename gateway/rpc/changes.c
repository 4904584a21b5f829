#include "gateway/rpc/changes.h"

#include "gateway/rpc/rpc.h"
#include "workspace/patch.h"

#define PATHS_MAX 10000 /* in each list of a reply */

static int
list_changes(const struct call *call, const struct history_query *query, json_t **reply)
{
	TRY(history_changes(query, reply));
	return call->diff ? patch_add_to_reply(*reply, query, call->held ? PATCH_HELD : 0) : 0;
}

json_t *
changes_serve(const struct call *call)
{
	const struct history_query query = {
		.directory = call->request.workdir,
		.run = call->run,
		.session = call->request.session,
		.paths = call->paths,
		.paths_max = PATHS_MAX,
		.force = call->force,
		.held = call->held,
		.agents_only = true,
		.spares_hidden = true,
	};
	AUTO_JSON json_t *reply = NULL;
	int status;

	if (call->method == METHOD_CHANGES)
		status = list_changes(call, &query, &reply);
	else if (call->method == METHOD_UNDO)
		status = history_undo(&query, &reply);
	else
		status = history_accept(&query, &reply);
	return status < 0 ? rpc_error(call->id, RPC_REFUSED, error_text(), NULL)
			  : rpc_result(call->id, TAKE(reply));
}
