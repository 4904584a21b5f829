/*
 * Where a user's sessions are found: sessions/NAME/ in the state directory, which only that user
 * can enter and no sandbox can see. A session's process holds a lock on its directory, and listens
 * on `socket` in it. If it ends by itself, it leaves the reason in `ended`, as one line of text.
 */
#pragma once

#include "base/arena.h"

#define SESSIONS_MAX 512 /* of one user */

/* Claims the name, and returns the locked directory. -EEXIST: a session has it. */
int place_claim_session(const char *name);

/* Returns the listening socket. */
int place_listen_in(int directory);

/* With no `reason`, nothing of it is left. The name is free once the directory is closed. */
void place_leave_session(int directory, const char *name, const char *reason);

/* Returns a connection. -ESRCH: there is no such session, and the message says why. */
int place_call_session(const char *name);

/*
 * Waits a moment for the session's process to go, and removes what it has left. -ESRCH: there is no
 * trace of it. -EBUSY: a session still has the name.
 */
int place_forget_session(const char *name);

/* In order. Some of them may have ended. */
struct strings place_list_sessions(struct arena *arena);
