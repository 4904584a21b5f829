/* A host under `tcp`: a tunnel that asks nothing of its bytes, so the server may speak first. */
#include "netproxy/server/handlers.h"
#include "netproxy/server/narrowing.h"

/* No protocol is known in which to say why, so a refusal or a failure is a reset. */
static bool
reset(struct connection *connection)
{
	link_spoil(&connection->client);
	return connection_close(connection);
}

/* The answer to a CONNECT goes first. */
static bool
begin(struct connection *connection)
{
	static const struct stage resetting = { .step = reset };
	struct exchange *exchange = &connection->exchange;
	struct ruling ruling;
	int status = link_flush(&connection->client);

	if (status == -EAGAIN)
		return false;
	if (status < 0 || exchanges_are_closed())
		return connection_close(connection);
	connection->resume = &resetting;
	connection->logged = true;
	exchange->method = "TCP";
	exchange->target = connection->target;
	exchange->tunnel = true;
	narrowing_update();
	rules_judge_tcp(&server.plan, &exchange->target, &ruling);
	exchange->grant = ruling.grant;
	if (!ruling.grant)
		return connection_refuse(connection, 403, ruling.reason, "%s", ruling.message);
	return tunnel_start(connection);
}

bool
tcp_start(struct connection *connection)
{
	static const struct stage beginning = { .step = begin, .timeout_ms = 30 * SECONDS };

	return connection_enter(connection, &beginning);
}
