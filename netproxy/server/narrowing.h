/*
 * What the session's marks leave of the way out. The proxy shares their file with every other run
 * of the session, and looks at it each time before it sends. Without sources, all of this is free.
 */
#pragma once

#include "plan/plan.h"

/* Takes the file of the marks, which is -1 if the plan has no sources. */
int narrowing_start(int fd);

/* Before a request is judged: empties the plan's grants that a new mark takes away. */
void narrowing_update(void);

/* Whether the session has both met a source and held private data, as of that call. */
bool narrowing_needs_approval(void);

/* The same as a sentence, or NULL if it has not. */
const char *narrowing_reason_to_ask(struct arena *arena);

/* Whether bytes may go out under this grant now. `asked` says that they get approval first. */
int narrowing_check(const struct plan_egress *grant, bool asked);

/* Marks the session, if a reply under this grant is a source's. Pass nothing on if it fails. */
int narrowing_note_reply(const struct plan_egress *grant, const char *from);

/* A copy of a denial's message that says which marks had a part in it, if any did. */
const char *narrowing_explain(struct arena *arena, const char *reason, const char *message);
