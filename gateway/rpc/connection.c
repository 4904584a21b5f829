/* One client: reads its lines, gives each call to a worker, and passes lines between them. */
#include "gateway/rpc/connection.h"

#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "gateway/rpc/rpc.h"
#include "gateway/rpc/worker.h"

#define LINE_BYTES_MAX (16 << 20)
#define LONG_LINE (64 << 10) /* parsed, a line can take 70 times its length */
#define LARGE_BLOCK (1 << 20)
#define LINE_TIMEOUT_MS 10000 /* for more of a line that has begun */

/* With this much unsent, workers are not read; with this much of our own, nor is the client. */
#define BACKLOG_MAX (256 << 10)

#define IDLE_MS 60000 /* for which a worker is kept */
#define REUSES_MAX 1000
#define CALLS_MAX 256

/* A worker, and the call that it is serving. */
struct slot {
	json_t *id;      /* NULL once it has replied */
	bool idle;       /* it waits for another call */
	unsigned reuses; /* left */
	pid_t pid;
	struct rpc_peer worker;
};

struct connection {
	const struct gateway *gateway;
	struct rpc_peer client;
	bool reading;  /* the client may send more */
	bool skipping; /* the rest of a line that was too long */
	uint64_t line_deadline;
	uint64_t idle_until;
	size_t own_backlog;
	struct slot slots[2 * CALLS_MAX]; /* a worker outlives its reply for a moment */
	size_t count;
};

static struct slot *
slots_find(struct connection *connection, json_t *id)
{
	for (size_t i = 0; i < connection->count; i++)
		if (json_equal(connection->slots[i].id, id))
			return &connection->slots[i];
	return NULL;
}

static enum rpc_code
check_id(struct connection *connection, json_t *id)
{
	if (!slots_find(connection, id))
		return 0;
	error_record(-EEXIST, "a call with this id is in flight. Give each its own.");
	return RPC_NOT_A_REQUEST;
}

static enum rpc_code
check_room(const struct connection *connection)
{
	size_t in_flight = 0;

	for (size_t i = 0; i < connection->count; i++)
		in_flight += connection->slots[i].id != NULL;
	if (in_flight < CALLS_MAX && connection->count < COUNT_OF(connection->slots))
		return 0;
	error_record(-EBUSY, "%d calls are in flight already. Wait for a reply.", CALLS_MAX);
	return RPC_TOO_MANY;
}

/* A run must not be charged for what the other calls have in store. */
static void
forget_others(struct connection *connection)
{
	buffer_abandon(&connection->client.in);
	buffer_abandon(&connection->client.out);
	for (size_t i = 0; i < connection->count; i++) {
		buffer_abandon(&connection->slots[i].worker.in);
		buffer_abandon(&connection->slots[i].worker.out);
	}
	malloc_trim(0);
}

/* A worker ends with its connection: what stops the server leaves it time to log its run. */
static void
shield_from_signals(void)
{
	sigset_t set;

	setsid();
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static int
start_worker(struct connection *connection, json_t *id, void (*work)(void *context, int socket),
	     void *context, unsigned reuses)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	pid_t pid;

	if (channel_pair(&ours, &theirs) < 0)
		return error_set(-errno,
				 "cannot make a socket for the call: %m. Make fewer at once.");
	pid = fork();
	if (pid < 0)
		return error_set(-errno,
				 "cannot start a process for the call: %m. Make fewer at once.");
	if (pid == 0) {
		shield_from_signals();
		fd_close_others(&theirs, 1);
		forget_others(connection);
		work(context, theirs);
		_exit(EXIT_SUCCESS);
	}
	connection->slots[connection->count++] = (struct slot){
		.id = json_incref(id),
		.reuses = reuses,
		.pid = pid,
		.worker = rpc_peer(fd_take(&ours), SIZE_MAX / 4),
	};
	return 0;
}

enum rpc_code
connection_start(struct connection *connection, json_t *id, void (*work)(void *context, int socket),
		 void *context)
{
	enum rpc_code code = check_id(connection, id);

	if (!code)
		code = check_room(connection);
	if (!code && start_worker(connection, id, work, context, 0) < 0)
		code = RPC_INTERNAL;
	return code;
}

static struct slot *
find_idle(struct connection *connection)
{
	for (size_t i = 0; i < connection->count; i++)
		if (connection->slots[i].idle)
			return &connection->slots[i];
	return NULL;
}

static void
dismiss(struct slot *slot)
{
	slot->idle = false;
	shutdown(slot->worker.fd, SHUT_WR);
}

void
connection_abandon(struct connection *connection, json_t *id)
{
	struct slot *slot = slots_find(connection, id);

	if (slot) {
		json_decref(TAKE(slot->id));
		dismiss(slot);
	}
}

/* A worker has replied. */
static void
slots_retire(struct connection *connection, struct slot *slot)
{
	json_decref(TAKE(slot->id));
	if (slot->reuses == 0 || find_idle(connection)) {
		dismiss(slot);
		return;
	}
	slot->idle = true;
	connection->idle_until = clock_now_ms() + IDLE_MS;
}

/* Dismisses the idle worker once its time is up, or the client can send no more. */
static void
slots_tend_idle(struct connection *connection)
{
	struct slot *slot = find_idle(connection);

	if (slot && (!connection->reading || clock_now_ms() >= connection->idle_until))
		dismiss(slot);
	if (!slot || !slot->idle)
		connection->idle_until = CLOCK_NEVER;
}

struct first_call {
	const struct gateway *gateway;
	struct call *call;
};

static void
serve_calls(void *context, int socket)
{
	const struct first_call *first = context;

	worker_main(first->gateway, first->call, socket);
}

/* Gives the call to the idle worker, or to a new one. */
static int
slots_assign(struct connection *connection, struct call *call)
{
	struct slot *slot = call_shares_worker(call) ? find_idle(connection) : NULL;

	if (!slot)
		return start_worker(connection, call->id, serve_calls,
				    &(struct first_call){ connection->gateway, call },
				    call_shares_worker(call) ? REUSES_MAX : 0);
	slot->id = json_incref(call->id);
	slot->idle = false;
	slot->reuses--;
	rpc_queue(&slot->worker, "",
		  json_pack("{sO si sO*}", "call", call->id, "method", call->method, "params",
			    call->parameters));
	rpc_flush(&slot->worker);
	return 0;
}

void
connection_reply(struct connection *connection, json_t *message)
{
	size_t before = buffer_length(&connection->client.out);

	rpc_queue(&connection->client, "", message);
	connection->own_backlog += buffer_length(&connection->client.out) - before;
}

static void
refuse(struct connection *connection, json_t *id, enum rpc_code code, const char *message)
{
	const struct gateway *gateway = connection->gateway;

	connection_reply(connection, gateway->error ? gateway->error(id, code, message)
						    : rpc_error(id, code, message, NULL));
}

static void
cancel(struct connection *connection, const struct call *call)
{
	struct slot *slot = slots_find(connection, call->target);

	if (slot)
		rpc_queue(&slot->worker, "", json_true());
	if (call->id)
		connection_reply(connection, rpc_result(call->id, json_pack("{sb}", "cancelled",
									    slot != NULL)));
}

/* Returns 0, or the code of the error. */
static enum rpc_code
take_call(struct connection *connection, json_t *id, const char *name, json_t *parameters)
{
	int method = call_find_method(name);
	AUTO_CALL struct call call = { .method = MAX(method, 0), .id = id };

	if (method < 0)
		return RPC_NO_METHOD;
	if (call_read(&call, parameters) < 0)
		return RPC_BAD_PARAMETERS;
	if (check_id(connection, id))
		return RPC_NOT_A_REQUEST;
	if (method == METHOD_CANCEL) {
		cancel(connection, &call);
		return 0;
	}
	if (check_room(connection))
		return RPC_TOO_MANY;
	return id && slots_assign(connection, &call) < 0 ? RPC_INTERNAL : 0;
}

/* An answer that comes too late, or to no question, is dropped. */
static void
route_answer(struct connection *connection, json_t *message)
{
	const char *id = json_get_text(message, "id") ?: "";
	long pid = starts_with(id, WORKER_QUESTION) ? strtol(id + strlen(WORKER_QUESTION), NULL, 10)
						    : 0;

	json_object_del(message, "call"); /* or a worker might take it for one */
	for (struct slot *slot = connection->slots; slot < connection->slots + connection->count;
	     slot++)
		if (slot->pid == pid && slot->id &&
		    buffer_length(&slot->worker.out) < LINE_BYTES_MAX)
			rpc_queue(&slot->worker, "", json_incref(message));
}

static void
take_message(struct connection *connection, json_t *message)
{
	json_t *id = json_object_get(message, "id"), *method = json_object_get(message, "method");
	const char *version = json_get_text(message, "jsonrpc") ?: "";
	bool has_id = json_is_string(id) || json_is_integer(id);
	enum rpc_code code;

	if (!method && (json_object_get(message, "result") || json_object_get(message, "error"))) {
		route_answer(connection, message);
	} else if (!same(version, "2.0") || !json_is_string(method) || (id && !has_id) ||
		   strlen(json_string_value(method)) != json_string_length(method)) {
		refuse(connection, has_id ? id : NULL, RPC_NOT_A_REQUEST,
		       "send one object a line, with \"jsonrpc\": \"2.0\", a `method`, and an `id` "
		       "that is a string or a whole number.");
	} else {
		const struct gateway *gateway = connection->gateway;
		const char *name = json_string_value(method);
		json_t *parameters = json_object_get(message, "params");

		code = gateway->take
			       ? gateway->take(gateway->context, connection, id, name, parameters)
			       : take_call(connection, id, name, parameters);
		if (code && id)
			refuse(connection, id, code, error_text());
	}
}

/*
 * An agent's text can hold half a surrogate pair, which JSON libraries write and jansson refuses.
 * With such escapes defused the line still gives its id, so the client learns which call failed.
 */
static json_t *
salvage_id(const char *line, size_t length)
{
	AUTO_FREE char *copy = must(strndup(line, length));
	AUTO_JSON json_t *message = NULL;
	json_t *id;

	for (char *escape = copy; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
		if (strncasecmp(escape, "\\ud", 3) == 0 || starts_with(escape, "\\u0000"))
			escape[1] = '/';
	message = json_loads(copy, 0, NULL);
	id = json_object_get(message, "method") ? json_object_get(message, "id") : NULL;
	return json_is_string(id) || json_is_integer(id) ? json_incref(id) : NULL;
}

static void
take_line(struct connection *connection, size_t length)
{
	const char *line = buffer_bytes(&connection->client.in);
	AUTO_JSON json_t *message = NULL;
	AUTO_JSON json_t *id = NULL;
	json_error_t fault;

	if (strspn(line, " \t\r\n") >= length)
		return;
	message = json_loadb(line, length,
			     JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
	if (message) {
		take_message(connection, message);
		return;
	}
	error_record(-EBADMSG, "the line is not JSON: %s, at byte %d.", fault.text, fault.position);
	if (json_error_code(&fault) != json_error_duplicate_key)
		id = salvage_id(line, length);
	refuse(connection, id, RPC_NOT_JSON, error_text());
}

/* Gives up on the line that has begun. */
static void
drop_line(struct connection *connection, enum rpc_code code, const char *message)
{
	if (!connection->skipping)
		refuse(connection, NULL, code, message);
	rpc_drop(&connection->client, buffer_length(&connection->client.in));
	connection->line_deadline = CLOCK_NEVER;
}

static void
read_client(struct connection *connection)
{
	struct rpc_peer *client = &connection->client;
	ssize_t got = buffer_read(&client->in, client->fd);

	for (size_t length; (length = rpc_line(client)) > 0; rpc_drop(client, length)) {
		if (!connection->skipping)
			take_line(connection, length);
		if (length > LONG_LINE)
			malloc_trim(0);
		connection->skipping = false;
	}
	connection->reading = got > 0 || got == -EAGAIN;
	/* To a worker, true is a cancel, and false says that no more answers will come. */
	for (size_t i = 0; !connection->reading && i < connection->count; i++)
		rpc_queue(&connection->slots[i].worker, "",
			  connection->gateway->ends_with_input ? json_true() : json_false());
	connection->line_deadline =
		buffer_length(&client->in) ? clock_now_ms() + LINE_TIMEOUT_MS : CLOCK_NEVER;
	if (connection->skipping || buffer_room(&client->in) == 0) {
		drop_line(connection, RPC_TOO_LONG,
			  "the line is longer than 16 MiB. Put large input in the work directory.");
		connection->skipping = true;
	} else if (!connection->reading && buffer_length(&client->in) > 0) {
		drop_line(connection, RPC_NOT_JSON,
			  "the last line has no end. End each with a newline.");
	}
}

/* Only whole lines are passed on, so a worker's death cannot tear one. Returns false at its end. */
static bool
read_worker(struct connection *connection, struct slot *slot)
{
	struct rpc_peer *worker = &slot->worker;
	ssize_t got = buffer_read(&worker->in, worker->fd);

	for (size_t length; (length = rpc_line(worker)) > 0; rpc_drop(worker, 0)) {
		bool is_reply = starts_with(buffer_bytes(&worker->in), WORKER_REPLY);
		bool withdraws = starts_with(buffer_bytes(&worker->in), WORKER_WITHDRAWAL);

		if (!slot->id && !withdraws) { /* abandoned */
			buffer_drop(&worker->in, length);
			continue;
		}
		buffer_drop(&worker->in, 1); /* the mark */
		buffer_move(&connection->client.out, &worker->in, length - 1);
		if (is_reply)
			slots_retire(connection, slot);
	}
	return got > 0 || got == -EAGAIN;
}

static void
end_worker(struct connection *connection, struct slot *slot)
{
	if (slot->id)
		refuse(connection, slot->id, RPC_INTERNAL,
		       "the process that served the call was killed, and the run with it.");
	json_decref(slot->id);
	rpc_close(&slot->worker);
	waitpid(slot->pid, NULL, 0);
	*slot = connection->slots[--connection->count];
}

/* Returns false once the client has gone. */
static bool
turn(struct connection *connection)
{
	struct rpc_peer *client = &connection->client;
	bool listening = connection->reading && connection->own_backlog < BACKLOG_MAX;
	bool room = buffer_length(&client->out) < BACKLOG_MAX;
	struct pollfd waits[1 + COUNT_OF(connection->slots)];
	size_t count = connection->count;

	for (size_t i = 0; i < count; i++) {
		waits[i] = rpc_wait(&connection->slots[i].worker, room);
		waits[i].fd = waits[i].events ? waits[i].fd : -1;
	}
	waits[count] = rpc_wait(client, listening);
	poll(waits, count + 1,
	     clock_timeout(MIN(listening ? connection->line_deadline : CLOCK_NEVER,
			       connection->idle_until)));
	if (waits[count].revents & (POLLHUP | POLLERR))
		return false;

	/* Backwards, since a slot that ends is replaced by the last one. */
	for (size_t i = count; i-- > 0;) {
		struct slot *slot = &connection->slots[i];

		if (!rpc_flush(&slot->worker))
			buffer_free(&slot->worker.out);
		if ((waits[i].revents & ~POLLOUT) && !read_worker(connection, slot))
			end_worker(connection, slot);
	}
	if (waits[count].revents & POLLIN)
		read_client(connection);
	else if (listening && clock_now_ms() >= connection->line_deadline)
		drop_line(connection, RPC_NOT_JSON,
			  "a line was left half sent for 10 s, and is dropped.");
	if (!rpc_flush(client))
		return false;
	slots_tend_idle(connection);
	connection->own_backlog = MIN(connection->own_backlog, buffer_length(&client->out));
	return connection->reading || connection->count > 0 || buffer_length(&client->out) > 0;
}

void
gateway_serve(const struct gateway *gateway, int socket)
{
	AUTO_FREE struct connection *connection = must(calloc(1, sizeof(*connection)));

	connection->gateway = gateway;
	connection->client = rpc_peer(socket, LINE_BYTES_MAX + 1);
	connection->reading = true;
	connection->line_deadline = connection->idle_until = CLOCK_NEVER;
	/* Once it has freed a large block, malloc would keep the next ones in its heap. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
	mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BLOCK);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	while (turn(connection))
		;
	/* A worker cancels its run when its socket closes. */
	for (size_t i = 0; i < connection->count; i++)
		rpc_close(&connection->slots[i].worker);
	while (connection->count > 0)
		end_worker(connection, connection->slots);
	rpc_close(&connection->client);
}
