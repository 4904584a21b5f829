/*
 * A connection from the sandbox, and the one to an origin that serves it.
 *
 *   proxy port ─► REQUEST ── CONNECT ─► HELLO ◄─ TLS port
 *                  ▲ │ ▲                 │ │
 *                  │ │ └── HANDSHAKE ◄───┘ │ a `tunnel` host
 *                  │ ▼                     ▼
 *                  │ QUESTION ───────► LOOKUP ─► DIAL ─► UPSTREAM ─► TUNNEL
 *                  │                                        │
 *                  └────────────── RELAY ◄── VERIFY ◄───────┘
 *
 * A call ends at QUESTION. Any stage can lead to CLOSED: at once, by FAREWELL and LINGER, or by
 * DRAIN. Each has a step, which does what can be done without waiting and returns whether to go on.
 * So that a step can end with one of them, the functions that change the stage return true.
 */
#pragma once

#include "netproxy/rules/rules.h"
#include "netproxy/server/http.h"
#include "netproxy/server/link.h"
#include "netproxy/server/server.h"

enum stage {
	STAGE_REQUEST,
	STAGE_HELLO,
	STAGE_HANDSHAKE,
	STAGE_QUESTION,
	STAGE_LOOKUP,
	STAGE_DIAL,
	STAGE_UPSTREAM,
	STAGE_VERIFY,
	STAGE_RELAY,
	STAGE_TUNNEL,
	STAGE_FAREWELL,
	STAGE_LINGER,
	STAGE_DRAIN,
	STAGE_CLOSED,
};

struct connection;

/* Takes the owner's answer, which is NULL if none came in time. */
typedef bool answer_handler(struct connection *connection, const json_t *answer);

/* One direction of a tunnel. */
struct flow {
	struct pipe *pipe; /* only while it holds something */
	size_t held;
	bool ended; /* it takes nothing more in */
	bool cut;   /* past `held`, its pipe has bytes that the budget did not cover */
};

/* The use of a capability. */
struct call {
	const char *name; /* NULL if the exchange is none */
	struct buffer arguments;
};

/* One request and its response, one call or one tunnel: what becomes a line of the audit log. */
struct exchange {
	struct arena arena;
	struct http_message request, response;
	struct target target;
	const char *method; /* NULL while there is nothing to log */
	const char *path, *address, *reason, *message;
	const struct plan_egress *grant;
	unsigned status;
	uint64_t bytes;
	bool denied;
	bool out_of_requests; /* and not of bytes, when a charge has failed */

	struct swap swap;
	bool scrubbed; /* the target is a host of some secret */
	struct strings secrets, misused;
	const char *advice; /* on a misused placeholder that leaves the request without its key */

	bool reused;               /* the origin's connection has served an earlier request */
	bool origin_deaf;          /* it takes no more of the request */
	bool responding;           /* the head of the final response has been passed on */
	bool last;                 /* the client was told that the connection ends after it */
	enum http_framing framing; /* of the response, as it is passed on */

	bool tunnel;
	bool broken; /* the tunnel is to end in a reset */
	struct flow up, down;

	struct call call;

	json_int_t question;
	answer_handler *answered;
	json_t *answer;
};

struct connection {
	struct connection *next, **link_to_this;
	enum stage stage;
	uint64_t deadline;
	bool unfinished;  /* it is to be advanced again, though no socket will say so */
	bool cut;         /* what the client has been sent is not whole */
	bool half_closed; /* the client writes no more, and no event will tell when it leaves */
	size_t undrained; /* at the last look */
	struct link client, origin;

	struct target target; /* of the CONNECT or the SNI; its host is "" on a plain connection */
	bool logged;          /* the log has a line about it */
	unsigned refusal_status; /* of a refusal that is logged, and waits for TLS to be told */
	char *refusal;

	struct target origin_target; /* what `origin` was dialled for */
	const struct plan_egress *origin_grant;
	char origin_address[64];
	struct dial *dial;

	struct exchange exchange;
};

/* connection.c */
void connections_start(void);
void connections_stop(void);
size_t connections_count(void);
struct connection *connections_first(void);
void connection_open(int fd, enum stage stage);
void connection_advance(void *opaque); /* takes a connection, and may free it */
bool connection_enter(struct connection *connection, enum stage stage);
bool connection_retry_soon(struct connection *connection); /* returns false */

/* listen.c */
int listen_start(const int fds[PROXY_LISTENERS]);

/* greeting.c: from a CONNECT or a ClientHello to TLS or a tunnel. */
bool greeting_connect(struct connection *connection);
bool greeting_read_hello(struct connection *connection);
bool greeting_accept_tls(struct connection *connection);
bool greeting_handshake(struct connection *connection);
void greeting_log_unheard(struct connection *connection);

/* request.c: reads a request's head, and decides. */
bool request_read(struct connection *connection);
bool request_client_left(struct connection *connection);

/* call.c: a request for a capability, which has its arguments read while still at REQUEST. */
bool call_is_meant(const struct connection *connection);
bool call_start(struct connection *connection);
bool call_read(struct connection *connection);

/* owner.c: the channel. `fields` stays the caller's. */
int owner_start(void);
int owner_tell(const char *event, json_t *fields);
bool owner_ask(struct connection *connection, const char *event, json_t *fields,
	       answer_handler *answered);
bool owner_await(struct connection *connection);
bool owner_give_up(struct connection *connection);

/* origin.c: reaches the exchange's target, and goes on to the relay or the tunnel. */
bool origin_reach(struct connection *connection);
bool origin_await_lookup(struct connection *connection);
bool origin_await_dial(struct connection *connection);
bool origin_await_upstream(struct connection *connection);
bool origin_verify(struct connection *connection);
bool origin_time_out(struct connection *connection);
void origin_watch_idle(struct connection *connection);
void origin_close(struct connection *connection);

/* relay.c */
bool relay_start(struct connection *connection);
bool relay_step(struct connection *connection);

/* rewrite.c: writes messages out anew. */
bool rewrite_overrides_method(const struct http_message *request);
void rewrite_find_secrets(struct exchange *exchange);
bool rewrite_loses_range(const struct exchange *exchange); /* one that the client relies on */
int rewrite_request_head(struct exchange *exchange, struct buffer *out);
int rewrite_request_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
			 struct buffer *out);
int rewrite_response_head(struct exchange *exchange, struct buffer *out);
int rewrite_response_body(struct exchange *exchange, const char *bytes, size_t length, bool last,
			  struct buffer *out);

/* tunnel.c */
bool tunnel_step(struct connection *connection);
bool tunnel_finish_upload(struct connection *connection); /* if that takes no waiting */
void tunnel_release(struct exchange *exchange);

/* exchange.c: charging, ending and logging. */
int exchange_charge_request(struct exchange *exchange);
size_t exchange_charge_bytes(struct exchange *exchange, size_t wanted);

/* Logs it, if there is anything to log, and leaves it ready for the next. */
void exchange_finish(struct exchange *exchange);

/* Notes why it is denied, for exchange_finish(). */
void exchange_deny(struct exchange *exchange, const char *reason, const char *message);

/*
 * These end the exchange and tell the client why, or cut the response off if it has begun.
 * A refusal is Osabox's decision; a failure befalls a request that was allowed.
 */
bool exchange_refuse(struct connection *connection, unsigned status, const char *reason,
		     const char *format, ...) PRINTF_LIKE(4);
bool exchange_fail(struct connection *connection, unsigned status, const char *reason,
		   const char *format, ...) PRINTF_LIKE(4);
bool exchange_over_budget(struct connection *connection); /* with the budget's message */
bool exchange_refuse_range(struct connection *connection);
bool exchange_abandon(struct connection *connection, const char *reason);

/* A whole response of the proxy's own. */
void exchange_write_answer(struct buffer *out, unsigned status, const char *message, bool bare,
			   bool last);
