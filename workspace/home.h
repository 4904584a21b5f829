/*
 * The homes that are kept between runs, in $XDG_STATE_HOME/osabox/homes:
 *
 *     ID/owner     "osabox-home 1", the kind, the agent and the trust, a line each; then the name
 *     ID/files/    what the sandbox sees
 *
 * ID is a hash of the text of `owner`, whose time of modification is that of the last use. Whoever
 * uses a home holds a shared flock() on ID, and whoever removes it an exclusive one.
 */
#pragma once

#include <time.h>

#include "plan/plan.h"

struct home_owner {
	enum plan_home kind;       /* PLAN_HOME_SESSION or PLAN_HOME_PROJECT */
	const char *agent, *trust; /* NULL for a person; letter case is ignored */
	const char *name;          /* the session's, or the work directory's path */
};

struct home {
	const char *id;
	struct home_owner owner; /* `name` is NULL if this release cannot read it */
	const char *files;       /* absolute and free of symlinks */
	time_t used;
	bool in_use;
};

struct homes {
	struct home *items;
	size_t count;
};

/* Makes the home if it is not there, and returns its lock. */
int home_open(struct arena *arena, const struct home_owner *owner, const char **files);

/* Takes the lock over. The last user removes the home if it is empty, or with `discard`. */
void home_release(const char *files, int lock, bool discard);

int home_list(struct arena *arena, struct homes *homes);

/* The disk space that its files take, as far as they can be seen. */
uint64_t home_measure(const struct home *home);

/* Refuses one that is in use. */
int home_remove(const struct home *home);
