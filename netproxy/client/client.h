/*
 * The run's side of its way out. It holds the sandbox's listening sockets, and starts the proxy at
 * the first connection or lookup, or at once if the plan has ports. It links no TLS and reads no
 * byte from the sandbox.
 */
#pragma once

#include "netproxy/client/protocol.h"
#include "plan/event.h"
#include "plan/json.h"

struct proxy_client;

/*
 * Before the sandbox is built, for a plan that has `listen`: makes sure that its secrets can be
 * had, and gives the certificates that it is to trust. The plan must outlive the client. The
 * listener hears EVENT_REQUEST, and the questions EVENT_APPROVAL and EVENT_CALL, which it must
 * answer.
 */
int proxy_client_create(const struct sandbox_plan *plan, struct event_listener listener,
			struct proxy_client **client, const char **roots);

/* Takes the sockets over. `marks` is the file of the session's, or -1, and stays the caller's. */
void proxy_client_begin(struct proxy_client *client, int listeners[PROXY_SOCKET_COUNT], int marks);

/* What to poll, or -1 for NULL. Call proxy_client_step() when it is readable. */
int proxy_client_fd(const struct proxy_client *client);
void proxy_client_step(struct proxy_client *client);

void proxy_client_answer(struct proxy_client *client, json_t *answer);

/* Whether the proxy has ended, or has said that it can no longer serve. False for NULL. */
bool proxy_client_has_failed(const struct proxy_client *client);

/* Ends the proxy, and hears its last events. Fails if the proxy did, at any time. */
int proxy_client_finish(struct proxy_client *client);

void proxy_client_free(struct proxy_client *client); /* takes NULL */
