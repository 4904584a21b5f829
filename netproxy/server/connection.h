/*
 * A connection from the sandbox, and the one to an origin that serves it. It knows no protocol:
 * it runs the step of whichever stage a handler has entered, until that step has to wait.
 * So that a step can end with one of them, the functions that change the stage return true.
 */
#pragma once

#include "netproxy/server/exchange.h"
#include "netproxy/server/link.h"
#include "netproxy/server/supervisor.h"

#define SECONDS 1000

struct connection;

/* Does what can be done without waiting, and returns whether to go on. */
typedef bool connection_step(struct connection *connection);

/* Takes the run's answer to a question, which is NULL if none came in time. */
typedef bool answer_handler(struct connection *connection, const json_t *answer);

struct stage {
	connection_step *step;
	uint64_t timeout_ms;       /* with 0, the run's own timeout is the limit */
	connection_step *time_out; /* with NULL, the connection is abandoned */
	connection_step *stop;     /* when the run ends; with NULL, the same */
};

struct connection {
	struct link client, origin;
	struct exchange exchange;
	const struct stage *stage;  /* NULL once it is closed */
	const struct stage *resume; /* the stage after an exchange that was not the last */
	void (*on_close)(struct connection *connection);

	struct target target; /* of the CONNECT or the SNI; its host is "" on a plain connection */
	bool logged;          /* the log has a line about it */
	unsigned refusal_status; /* of a refusal that is logged, and waits for TLS to be told */
	char *refusal;

	struct target origin_target; /* what `origin` was dialled for */
	const struct plan_egress *origin_grant;
	char origin_address[64];

	struct connection *next, **link_to_this; /* the rest is private */
	uint64_t deadline;
	bool unfinished;  /* it is to be advanced again, though no socket will say so */
	bool cut;         /* what the client has been sent is not whole */
	bool half_closed; /* the client writes no more, and no event will tell when it leaves */
	size_t undrained; /* at the last look */
	answer_handler *answered;
};

void connections_start(void);
void connections_stop(void);
size_t connections_count(void);

/* Takes `fd`. Returns NULL, or a connection to be given a stage and then advanced. */
struct connection *connection_open(int fd);
void connection_advance(void *opaque); /* takes a connection, and may free it */
bool connection_enter(struct connection *connection, const struct stage *stage);
bool connection_retry_soon(struct connection *connection); /* returns false */

/* For a step that waits: abandons the connection if the client has left, and says whether. */
bool connection_watch_client(struct connection *connection);

/* Asks the run, and waits for connection_answer(). `fields` stays the caller's. */
bool connection_ask(struct connection *connection, enum proxy_report type, json_t *fields,
		    uint64_t timeout_ms, answer_handler *answered);
void connection_answer(json_t *answer);

/* Ends the exchange, delivers the output, and closes if it was the `last`. */
bool connection_finish(struct connection *connection, bool last);

/* Ends the exchange, and closes once both peers have taken what the kernel holds for them. */
bool connection_drain(struct connection *connection);

/* These close at once. `reason` is logged if the exchange has no other. */
bool connection_close(struct connection *connection);
bool connection_abandon(struct connection *connection, const char *reason);

/*
 * These end the exchange and tell the client why, or cut the response off if it has begun.
 * A refusal is Osabox's decision; a failure befalls a request that was allowed.
 */
bool connection_fail(struct connection *connection, unsigned status, const char *reason,
		     const char *format, ...) PRINTF_LIKE(4);
#define connection_refuse(connection, ...)                                                         \
	((connection)->exchange.denied = true, connection_fail(connection, __VA_ARGS__))

/* Charges for a request and its first bytes. If it cannot, it refuses it and returns false. */
bool connection_charge(struct connection *connection, size_t bytes);

/* Call these before bytes go to the origin, and before its bytes go on. They fail in the same way.
 */
bool connection_may_send(struct connection *connection);
bool connection_note_reply(struct connection *connection);

/* A whole response of the proxy's own. */
void connection_write_refusal(struct buffer *out, unsigned status, const char *message, bool bare,
			      bool last);
