/* One request and its response, one call or one tunnel: what it costs, and its line in the log. */
#pragma once

#include "netproxy/http/http.h"
#include "netproxy/rules/rules.h"
#include "netproxy/server/server.h"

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
	bool lookup; /* of a name; the resolver bounds how many are logged */

	const char *capability; /* NULL unless it is a call */
	struct buffer arguments;

	json_int_t question;      /* the last that the run was asked about it, or 0 */
	const char *approved_by;  /* or NULL */
	struct buffer read_ahead; /* the start of the request's body, for whoever approves it */

	struct swap swap;
	bool scrubbed; /* the target is a host of some secret */
	struct strings secrets, misused;
	const char *advice; /* on a misused placeholder that leaves the request without its key */

	bool must_ask;  /* the session needed approval for every request when this one was judged */
	bool tunnel;    /* the client's TLS is not ours to read */
	bool websocket; /* the request asks for it, and its grant allows that */
	bool uses_origin;          /* the connection to the origin cannot outlive its failure */
	bool responding;           /* the head of the final response has been passed on */
	bool last;                 /* the client was told that the connection ends after it */
	enum http_framing framing; /* of the response, as it is passed on */

	void *state; /* private to the current stage */
	void (*release)(void *state);
};

/* Releases the earlier state. The new one is released at the exchange's end, if not before. */
void exchange_set_state(struct exchange *exchange, void *state, void (*release)(void *state));

/*
 * Charges the grant for a request and its first bytes, and returns 0. If it cannot, it sets
 * `reason`, records a message and returns the HTTP status with which to refuse.
 */
unsigned exchange_charge_request(struct exchange *exchange, size_t bytes);

/* Returns how many of the bytes may pass. With a message, if that is fewer. */
size_t exchange_charge_bytes(struct exchange *exchange, size_t wanted);

/* After a charge that fell short: the seconds until that budget refills, or 0. */
unsigned exchange_retry_seconds(const struct exchange *exchange);

/* Notes why it is denied, for exchange_finish(). */
void exchange_deny(struct exchange *exchange, const char *reason, const char *message);

/* Logs it, if there is anything to log, and leaves it ready for the next. */
void exchange_finish(struct exchange *exchange);

/* The counts of the current period. */
struct server_denials *exchanges_denied(void);

/* Logs what the period has left out of the log, and begins the next. */
void exchanges_end_period(void);

/* Whether so many have been denied that nothing new is served. */
bool exchanges_are_closed(void);
