/*
 * What is done in the work directory around one command: a snapshot before it, and after it the
 * check that finds its changes and holds some of them.
 *
 *     guard_init   guard_claim   guard_begin   the command   guard_check   guard_free
 *
 * guard_begin() and guard_check() can take long, and may be called in a child process.
 */
#pragma once

#include "base/wire.h"
#include "plan/command.h"
#include "plan/result.h"
#include "workspace/progress.h"

#define GUARD_PLACES 2 /* the work directory, and a linked worktree's common directory */

struct guard {
	const struct sandbox_plan *plan; /* NULL until guard_init() */
	const struct command_plan *command;
	const char *id;
	const char *instance; /* the id of its kept session, or NULL */
	bool background;

	uint64_t claim; /* the rest is private */
	int claims[GUARD_PLACES];
};

/* What the command's caller is to be told. */
struct guard_news {
	struct result_changes changes;
	const char *message; /* or NULL */
	bool failed;         /* the check could not be finished */
};

void guard_add_news(struct arena *arena, struct guard_news *news, const char *format, ...)
	PRINTF_LIKE(3);
void guard_add_failure(struct arena *arena, struct guard_news *news); /* with error_text() */
void wire_guard_news(struct wire *wire, struct guard_news *news);

static inline bool
guard_is_needed(const struct sandbox_plan *plan)
{
	return plan->workspace.snapshot || plan->workspace.git || plan->workspace.hold.count > 0;
}

void guard_init(struct guard *guard, const struct sandbox_plan *plan,
		const struct command_plan *command, const char *id);

/* Until guard_free(), or the end of this process, no other run finishes the check. */
int guard_claim(struct guard *guard);

int guard_begin(const struct guard *guard, struct progress progress, struct arena *arena,
		struct guard_news *news);

enum guard_end {
	GUARD_NOT_STARTED,
	GUARD_ENDED,
	GUARD_LEFT_PROCESSES, /* which are watched from now on, until guard_check() is called again
			       */
};

void guard_check(const struct guard *guard, enum guard_end end, struct arena *arena,
		 struct guard_news *news);

void guard_free(struct guard *guard);

/* For a run that needs no guard of its own: finishes the checks of runs that were killed here. */
int guard_catch_up(const char *workdir, struct arena *arena, struct guard_news *news);
