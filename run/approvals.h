/*
 * The requests of one run that wait for a person, and the answers that hold for a whole session.
 * Both kinds of file are in approvals/ below the state directory, which no sandbox can reach.
 *
 * An answer comes through run/registry.h, as the name of a ticket: an empty file,
 * ID.VERDICT.RANDOM. To have made it shows that the caller is outside the walls, even those of an
 * osabox-bwrap that shares the host's network.
 *
 * An answer for a session is a file of one line of JSON, with `version`, `session`, `host`, `port`
 * and `reason`, named after its text_hash(). It covers the requests that give exactly that line,
 * until it has not been used for a day.
 */
#pragma once

#include "netproxy/client/client.h"
#include "run/job.h"

#define APPROVALS_MAX 64 /* that wait at once, in one run */

enum verdict {
	VERDICT_DENY,
	VERDICT_ONCE,
	VERDICT_SESSION,
	VERDICT_COUNT,
};

struct approvals {
	struct job *job; /* hears EVENT_WAITING */
	struct proxy_client *proxy;
	json_t *waiting;  /* an array, the oldest first; or NULL */
	json_t *standing; /* a run with no session has such lines as the keys of this; or NULL */
};

/* Takes the proxy's PROXY_APPROVAL, and answers it now or later. */
void approvals_ask(struct approvals *approvals, json_t *question);

/* Takes the report that a request has ended, and removes its `question`. */
void approvals_withdraw(struct approvals *approvals, json_t *report);

/* What `osaboxctl approvals --json` shows of one that waits. */
json_t *approvals_describe(const struct approvals *approvals, size_t index);

int approvals_take_ticket(struct approvals *approvals, const char *name, uid_t caller);
void approvals_free(struct approvals *approvals);

struct ticket {
	char name[64];
};

int ticket_make(const char *id, enum verdict verdict, struct ticket *ticket);
void ticket_remove(const struct ticket *ticket);
