/* Moves connections through their stages, in turn, and ends them. */
#include "netproxy/server/connection.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "netproxy/client/protocol.h"
#include "netproxy/server/narrowing.h"
#include "netproxy/tls/tls.h"

#define STEPS_A_TURN 64
#define RETRY_MS 5

/* The SDKs of model APIs obey this. Without it, they take a long Retry-After for a short one. */
#define NO_RETRY "X-Should-Retry: false\r\n"
#define SDK_WAITS_SECONDS 60

static const struct {
	unsigned status;
	const char *phrase;
} phrases[] = {
	{ 400, "Bad Request" },           { 403, "Forbidden" },
	{ 413, "Content Too Large" },     { 414, "URI Too Long" },
	{ 422, "Unprocessable Content" }, { 429, "Too Many Requests" },
	{ 431, "Headers Too Large" },     { 502, "Bad Gateway" },
	{ 503, "Unavailable" },           { 504, "Gateway Timeout" },
};

static struct connection *connections;
static size_t count;
static uv_timer_t sweeper, retrier;
static uv_idle_t resumer;

bool
connection_enter(struct connection *connection, const struct stage *stage)
{
	connection->stage = stage;
	connection->deadline =
		stage->timeout_ms ? uv_now(uv_default_loop()) + stage->timeout_ms : UINT64_MAX;
	return true;
}

bool
connection_close(struct connection *connection)
{
	connection->stage = NULL;
	return true;
}

bool
connection_abandon(struct connection *connection, const char *reason)
{
	if (!connection->exchange.reason)
		connection->exchange.reason = reason;
	if (connection->exchange.responding)
		link_spoil(&connection->client);
	return connection_close(connection);
}

/* Closing with input unread sends a reset, which would cost a client that uploads our answer. */
static bool
linger(struct connection *connection)
{
	return link_discard(&connection->client) ||
	       (!connection->client.reading_awaits && connection_close(connection));
}

static const struct stage lingering = { .step = linger, .timeout_ms = 10 * SECONDS };

static bool
shut_down(struct connection *connection)
{
	struct link *client = &connection->client;
	int status = link_flush(client);

	link_close(&connection->origin);
	if (status == -EAGAIN)
		return link_discard(client);
	tls_close(TAKE(client->tls), status == 0 && !connection->cut);
	shutdown(client->fd, SHUT_WR);
	return status < 0 ? connection_close(connection) : connection_enter(connection, &lingering);
}

bool
connection_finish(struct connection *connection, bool last)
{
	static const struct stage shutting_down = { .step = shut_down };

	exchange_finish(&connection->exchange);
	return connection_enter(connection, last ? &shutting_down : connection->resume);
}

/* A reset overtakes whatever is still on its way, so closing waits until nothing is. */
static bool
drain(struct connection *connection)
{
	bool flushed = link_flush(&connection->client) != -EAGAIN;
	size_t undrained = link_unsent(&connection->client) + link_unsent(&connection->origin);

	if (flushed && undrained == 0)
		return connection_close(connection);
	if (undrained != connection->undrained) /* a peer that reads has its time anew */
		connection_enter(connection, connection->stage);
	connection->undrained = undrained;
	return link_discard(&connection->client) || connection_retry_soon(connection);
}

bool
connection_drain(struct connection *connection)
{
	static const struct stage draining = { .step = drain, .timeout_ms = 10 * SECONDS };

	exchange_finish(&connection->exchange);
	return connection_enter(connection, &draining);
}

static void
write_refusal(struct buffer *out, unsigned status, const char *message, bool bare, bool last,
	      unsigned retry_seconds)
{
	bool futile = status == 429 && (retry_seconds == 0 || retry_seconds > SDK_WAITS_SECONDS);
	AUTO_FREE char *text = text_escape(message);
	const char *phrase = "";

	FOR_EACH(each, phrases)
		if (each->status == status)
			phrase = each->phrase;
	(void)buffer_printf(out,
			    "HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
			    "Content-Length: %zu\r\n%s%s",
			    status, phrase, strlen("osabox: \n") + strlen(text),
			    futile ? NO_RETRY : "", last ? "Connection: close\r\n" : "");
	if (retry_seconds)
		(void)buffer_printf(out, "Retry-After: %u\r\n", retry_seconds);
	(void)buffer_printf(out, "\r\n");
	if (!bare)
		(void)buffer_printf(out, "osabox: %s\n", text);
}

void
connection_write_refusal(struct buffer *out, unsigned status, const char *message, bool bare,
			 bool last)
{
	write_refusal(out, status, message, bare, last, 0);
}

/* Only a reset tells a client that a body which ends with the connection is not whole. */
static bool
cut_response(struct connection *connection)
{
	connection->cut = true;
	if (connection->exchange.framing != HTTP_BY_CLOSE)
		return connection_finish(connection, true);
	link_spoil(&connection->client);
	return connection_drain(connection);
}

bool
connection_fail(struct connection *connection, unsigned status, const char *reason,
		const char *format, ...)
{
	struct exchange *exchange = &connection->exchange;
	bool last = !exchange->request.complete || !exchange->request.persistent || status == 400;
	char message[ERROR_TEXT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	exchange->reason = reason;
	exchange->message = narrowing_explain(&exchange->arena, reason, message);
	connection->logged = true;
	if (exchange->uses_origin)
		link_close(&connection->origin);
	if (exchange->responding)
		return cut_response(connection);
	exchange->status = status;
	if (exchange->tunnel) { /* the ClientHello is still unread, so we can answer it ourselves */
		connection->refusal_status = status;
		connection->refusal = must(strdup(exchange->message));
		return connection_finish(connection, false);
	}
	write_refusal(&connection->client.output, status, exchange->message,
		      same(exchange->method, "HEAD"), last,
		      status == 429 ? exchange_retry_seconds(exchange) : 0);
	return connection_finish(connection, last);
}

bool
connection_charge(struct connection *connection, size_t bytes)
{
	unsigned status = exchange_charge_request(&connection->exchange, bytes);

	if (status)
		connection_refuse(connection, status, connection->exchange.reason, "%s",
				  error_text());
	return status == 0;
}

static bool
passes(struct connection *connection, int status)
{
	if (status < 0)
		connection_refuse(connection, 403, "source", "%s", error_text());
	return status >= 0;
}

bool
connection_may_send(struct connection *connection)
{
	const struct exchange *exchange = &connection->exchange;

	return passes(connection, narrowing_check(exchange->grant, exchange->must_ask));
}

bool
connection_note_reply(struct connection *connection)
{
	const struct exchange *exchange = &connection->exchange;
	const char *from = exchange->capability ? exchange->capability : exchange->target.host;

	return passes(connection, narrowing_note_reply(exchange->grant, from));
}

/* A client may shut its socket for writing and still read. One that ends TLS has given up. */
static bool
client_left(struct connection *connection)
{
	struct link *client = &connection->client;

	if (!connection->half_closed) {
		ssize_t got = link_fill(client, true);

		if (got > 0 || got == -EAGAIN)
			return false;
		connection->half_closed = got == (client->tls ? -ECONNRESET : 0);
		if (!connection->half_closed || link_probe(client) < 0)
			return true;
	}
	return link_is_hung_up(client);
}

bool
connection_watch_client(struct connection *connection)
{
	return client_left(connection) && connection_abandon(connection, "client");
}

static bool
give_up_asking(struct connection *connection)
{
	return connection->answered(connection, NULL);
}

static const struct stage asking = {
	.step = connection_watch_client,
	.time_out = give_up_asking,
};

bool
connection_ask(struct connection *connection, enum proxy_report type, json_t *fields,
	       uint64_t timeout_ms, answer_handler *answered)
{
	static json_int_t questions;

	connection->exchange.question = ++questions;
	connection->answered = answered;
	json_object_set_new(fields, "id", json_integer(questions));
	if (supervisor_send_json(type, fields) < 0)
		return answered(connection, NULL);
	connection_enter(connection, &asking);
	if (timeout_ms != LIMIT_NONE)
		connection->deadline = uv_now(uv_default_loop()) + timeout_ms;
	return true;
}

/* An answer that comes too late finds nobody waiting. */
void
connection_answer(json_t *answer)
{
	json_int_t id = json_integer_value(json_object_get(answer, "id"));

	for (struct connection *each = connections; each; each = each->next)
		if (each->stage == &asking && each->exchange.question == id) {
			if (!connection_watch_client(each))
				each->answered(each, answer);
			connection_advance(each);
			return;
		}
}

static void
release(struct connection *connection)
{
	if (connection->on_close)
		connection->on_close(connection);
	exchange_finish(&connection->exchange);
	link_close(&connection->origin);
	link_close(&connection->client);
	*connection->link_to_this = connection->next;
	if (connection->next)
		connection->next->link_to_this = connection->link_to_this;
	count--;
	free(connection->refusal);
	free(connection);
}

static void
advance_unfinished(void)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		if (each->unfinished)
			connection_advance(each);
	}
}

static void
on_resume(uv_idle_t *idle)
{
	uv_idle_stop(idle);
	advance_unfinished();
}

static void
on_retry(UNUSED uv_timer_t *timer)
{
	advance_unfinished();
}

bool
connection_retry_soon(struct connection *connection)
{
	connection->unfinished = true;
	if (!uv_is_active((uv_handle_t *)&retrier))
		uv_timer_start(&retrier, on_retry, RETRY_MS, 0);
	return false;
}

void
connection_advance(void *opaque)
{
	struct connection *connection = opaque;
	int steps = 0;

	connection->unfinished = false;
	while (connection->stage && connection->stage->step(connection)) {
		if (++steps == STEPS_A_TURN) {
			connection->unfinished = true;
			uv_idle_start(&resumer, on_resume);
			break;
		}
	}
	if (!connection->stage) {
		release(connection);
		return;
	}
	link_watch(&connection->client);
	link_watch(&connection->origin);
}

struct connection *
connection_open(int fd)
{
	struct connection *connection = must(calloc(1, sizeof(*connection)));

	if (link_open(&connection->client, fd, connection_advance, connection) < 0) {
		free(connection);
		return NULL;
	}
	connection->origin.fd = -1;
	connection->next = connections;
	connection->link_to_this = &connections;
	if (connections)
		connections->link_to_this = &connection->next;
	connections = connection;
	count++;
	return connection;
}

static void
interrupt(struct connection *connection, connection_step *step, const char *reason)
{
	if (step)
		step(connection);
	else
		connection_abandon(connection, reason);
}

static void
on_sweep(uv_timer_t *timer)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		if (each->deadline <= uv_now(timer->loop))
			interrupt(each, each->stage->time_out, "timeout");
		else if (!each->half_closed)
			continue;
		connection_advance(each);
	}
}

void
connections_start(void)
{
	uv_idle_init(uv_default_loop(), &resumer);
	uv_timer_init(uv_default_loop(), &retrier);
	uv_timer_init(uv_default_loop(), &sweeper);
	uv_timer_start(&sweeper, on_sweep, SECONDS, SECONDS);
}

void
connections_stop(void)
{
	for (struct connection *each = connections, *next; each; each = next) {
		next = each->next;
		interrupt(each, each->stage->stop, "ended");
		release(each);
	}
}

size_t
connections_count(void)
{
	return count;
}
