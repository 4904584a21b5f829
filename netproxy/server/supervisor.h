/* The proxy's end of the channel to the run's supervisor. See netproxy/client/protocol.h. */
#pragma once

#include "netproxy/client/protocol.h"
#include "plan/json.h"

/* Before the event loop runs: waits for the next message, which must be of this type. */
int supervisor_receive(enum proxy_request type, struct message *message, struct sandbox_plan *plan,
		       uint64_t timeout_ms);

/* From then on the event loop passes each answer on, and stops when the channel ends. */
int supervisor_start(void (*on_answer)(json_t *answer));

/* These return a negative errno and record no message. */
int supervisor_send(enum proxy_report type, const char *text);
int supervisor_send_json(enum proxy_report type, const json_t *fields);
