/* The channel to the run's owner: events, and questions whose answer a connection waits for. */
#include "netproxy/server/connection.h"
#include "netproxy/server/supervisor.h"

int
owner_tell(const char *event, json_t *fields)
{
	return supervisor_send_json(same(event, "request") ? PROXY_REQUEST
				    : same(event, "call")  ? PROXY_CALL
							   : PROXY_APPROVAL,
				    fields);
}

bool
owner_ask(struct connection *connection, const char *event, json_t *fields,
	  answer_handler *answered)
{
	static json_int_t questions;

	connection->exchange.question = ++questions;
	connection->exchange.answered = answered;
	json_object_set_new(fields, "id", json_integer(questions));
	if (owner_tell(event, fields) < 0)
		return answered(connection, NULL);
	return connection_enter(connection, STAGE_QUESTION);
}

bool
owner_await(struct connection *connection)
{
	AUTO_JSON json_t *answer = TAKE(connection->exchange.answer);

	if (request_client_left(connection))
		return exchange_abandon(connection, "client");
	return answer && connection->exchange.answered(connection, answer);
}

bool
owner_give_up(struct connection *connection)
{
	return connection->exchange.answered(connection, NULL);
}

/* An answer that comes too late finds nobody waiting. */
static void
deliver(json_t *answer)
{
	json_int_t id = json_integer_value(json_object_get(answer, "id"));

	for (struct connection *each = connections_first(); each; each = each->next)
		if (each->stage == STAGE_QUESTION && each->exchange.question == id) {
			each->exchange.answer = json_incref(answer);
			connection_advance(each);
			return;
		}
}

int
owner_start(void)
{
	return supervisor_start(deliver);
}
