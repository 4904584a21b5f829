/* The methods of sessions, but for the waiting that task.c does. */
#pragma once

#include "gateway/rpc/gateway.h"
#include "gateway/rpc/output.h"

/* Serves any such call but a job.read, or one that runs a command in the foreground. */
int sessions_serve(const struct gateway *gateway, const struct call *call, json_t **reply);

/* Queues the reply to a file.read or file.write, whose command has ended. */
void sessions_reply_for_file(const struct call *call, const struct result *result,
			     struct output *out, const struct output *err);

/* For a negative errno from run/session/client.h. */
enum rpc_code sessions_error_code(int status);
