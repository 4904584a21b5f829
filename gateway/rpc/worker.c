#include "gateway/rpc/worker.h"

#include <malloc.h>

#include "gateway/rpc/task.h"

#define LINE_BYTES_MAX (64 << 20)

/* A client that calls back to back gets no spare, which would only cost it time. */
#define SPARE_PAUSE_MS 3

/* Returns the next line, or NULL at the end. */
static json_t *
await_line(struct worker *worker)
{
	struct rpc_peer *connection = &worker->connection;
	struct pollfd input = { connection->fd, POLLIN, 0 };
	size_t length;
	json_t *message;

	for (int pause = SPARE_PAUSE_MS; (length = rpc_line(connection)) == 0; pause = -1) {
		ssize_t got;

		if (poll(&input, 1, pause) == 0) {
			malloc_trim(0);
			spare_build(&worker->spare);
		}
		got = buffer_read(&connection->in, connection->fd);
		if (got <= 0 && got != -EAGAIN)
			return NULL;
	}
	message = json_loadb(buffer_bytes(&connection->in), length,
			     JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
	rpc_drop(connection, length);
	return message;
}

/* Any line that is no call was meant for the last one, and came too late. */
static bool
serve_next(struct worker *worker)
{
	AUTO_JSON json_t *message = await_line(worker);
	AUTO_CALL struct call call = { .method = json_integer_value(
					       json_object_get(message, "method")),
				       .id = json_object_get(message, "call") };

	if (!call.id)
		return message != NULL;
	if (call_read(&call, json_object_get(message, "params")) < 0)
		return false;
	/* A new init is a copy of us, and its size would count in the run's peak. */
	if (!worker->spare.sandbox && call.method == METHOD_RUN)
		malloc_trim(0);
	task_serve(worker, &call);
	return true;
}

void
worker_main(const struct gateway *gateway, struct call *call, int socket)
{
	struct worker worker = { .gateway = gateway,
				 .connection = rpc_peer(socket, LINE_BYTES_MAX) };

	task_serve(&worker, call);
	/* The frames that own the first call came with the fork, and are never returned to. */
	call_free(call);
	json_object_clear(call->parameters);
	while (call_shares_worker(call) && worker.connection.fd >= 0 && serve_next(&worker))
		;
	spare_release(&worker.spare);
	policy_free(&worker.policy);
	rpc_close(&worker.connection);
}
