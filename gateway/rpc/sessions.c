#include "gateway/rpc/sessions.h"

#include "run/session/client.h"

static int
start(const struct gateway *gateway, const struct call *call, json_t **reply)
{
	struct session_spec spec = { call->request, gateway->policy, gateway->system,
				     LAUNCHER_VIA_AUTO };

	spec.request.socket = gateway->socket;
	return session_start(&spec, reply);
}

int
sessions_serve(const struct gateway *gateway, const struct call *call, json_t **reply)
{
	const char *name = call->request.session;
	struct session_question question = { .job = call->job };

	switch (call->method) {
	case METHOD_SESSION_START:
		return start(gateway, call, reply);
	case METHOD_SESSION_EXEC:
		return session_start_job(name, &call->request, call->tty, reply);
	case METHOD_SESSION_PUBLISH:
		question.port = call->port;
		question.host_port = call->host_port;
		return session_ask(name, ASK_PUBLISH, &question, -1, reply, NULL);
	case METHOD_SESSION_LIST:
		*reply = must(json_pack("{so}", "sessions", session_list()));
		return 0;
	case METHOD_SESSION_STOP:
		TRY(session_stop(name));
		*reply = must(json_object());
		return 0;
	case METHOD_JOB_WRITE:
		question.data = (struct wire_data){ buffer_bytes(&call->input),
						    buffer_length(&call->input) };
		question.close = call->close;
		return session_ask(name, ASK_WRITE, &question, -1, reply, NULL);
	case METHOD_JOB_RESIZE:
		question.control = REQUEST_RESIZE;
		question.value = TERMINAL_SIZE(call->rows, call->columns);
		return session_ask(name, ASK_CONTROL_JOB, &question, -1, reply, NULL);
	case METHOD_JOB_KILL:
		question.control = call->signal ? REQUEST_SIGNAL_GROUP : REQUEST_CANCEL;
		question.value = call->signal;
		return session_ask(name, ASK_CONTROL_JOB, &question, -1, reply, NULL);
	default:
		abort();
	}
}

/* The sandbox's other commands can reach the tool, so what it says is only text, and is bounded. */
static int
check_file(const struct call *call, const struct result *result, const struct output *out,
	   const struct output *err)
{
	const char *said = buffer_bytes(&err->kept);

	said += starts_with(said, RPC_SPEAKER) ? strlen(RPC_SPEAKER) : 0;
	if (result->exit_code != 0 && result->message[0])
		return error_set(-EIO, "%s", result->message);
	if (result->exit_code != 0 && *said)
		return error_set(-EIO, "%.*s", (int)strcspn(said, "\n"), said);
	if (result->exit_code != 0)
		return error_set(-EIO, "the file's transfer was ended, with status %d. Try again.",
				 result->exit_code);
	if (call->length == LIMIT_NONE && buffer_length(&out->kept) > CALL_FILE_MAX)
		return error_set(
			-EFBIG,
			"%s has more than %d bytes to read. Read it in pieces, with `offset` "
			"and `length`.",
			call->path, CALL_FILE_MAX);
	return 0;
}

/* A file may have been held, and a session tells its news to one caller only. */
static json_t *
describe_write(const struct result *result)
{
	return must(json_pack("{so so so}", "id", json_from_text(result->id), "held",
			      json_from_strings(&result->changes.held), "message",
			      json_from_text(*result->message ? result->message : NULL)));
}

void
sessions_reply_for_file(const struct call *call, const struct result *result, struct output *out,
			const struct output *err)
{
	struct rpc_peer *connection = out->connection;

	if (check_file(call, result, out, err) < 0) {
		rpc_queue(connection, WORKER_REPLY,
			  rpc_error(call->id, RPC_FILE_FAILED, error_text(), NULL));
	} else if (call->method == METHOD_FILE_WRITE) {
		rpc_queue(connection, WORKER_REPLY, rpc_result(call->id, describe_write(result)));
	} else {
		rpc_begin_result(
			connection, WORKER_REPLY, call->id,
			must(json_pack("{sb}", "eof", buffer_length(&out->kept) <= call->length)));
		buffer_truncate(&out->kept, call->length);
		rpc_add_bytes(connection, "data", &out->kept);
		rpc_end_result(connection);
	}
}

enum rpc_code
sessions_error_code(int status)
{
	return status == -ESRCH ? RPC_NO_SESSION : RPC_REFUSED;
}
