/*
 * The owner's side of a run's way out. It holds the sandbox's listening sockets, starts the proxy
 * at the first connection, and keeps count. It links no TLS and reads no byte from the sandbox.
 */
#pragma once

#include "plan/json.h"

#define DOOR_LISTENERS 3 /* in the order of netproxy/door/protocol.h */

struct door;

struct door_owner {
	/* A `request` event. `news` is set for a denial not seen before. May be NULL. */
	void (*request)(void *context, json_t *event, bool news);
	/* Answer later, with door_answer(). If this is NULL, every question is answered no. */
	void (*question)(void *context, json_t *event);
	void *context;
};

/*
 * Before the sandbox is built, for a plan that has `listen`: adds the roots that the sandbox is
 * to trust, and makes sure that its secrets can be had. The plan must outlive the door.
 */
int door_create(struct plan *plan, const struct door_owner *owner, struct door **door);

/* Takes the sockets over. Returns what to poll; call door_step() when that is readable. */
int door_begin(struct door *door, int listeners[DOOR_LISTENERS]);
void door_step(struct door *door);

void door_answer(struct door *door, json_t *answer);

/* Ends the proxy, hears its last events, and points the result at the count. */
void door_finish(struct door *door, struct result *result);

void door_free(struct door *door); /* after the result's last use. Takes NULL. */
