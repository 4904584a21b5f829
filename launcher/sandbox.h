/*
 * A sandbox, whether it is supervised in this process or by the helper's builder. Create it
 * (launcher/create.h) and execute a command in it. Then wait until `fd` is readable or `wake_at`
 * has come, and call step(), until the command has ended. Last, destroy it.
 */
#pragma once

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/protocol.h"

enum launcher_via {
	LAUNCHER_VIA_AUTO,
	LAUNCHER_VIA_DIRECT,
	LAUNCHER_VIA_HELPER,
	LAUNCHER_VIA_COUNT,
};

/* What a sandbox takes beside its plan. */
struct sandbox_options {
	enum launcher_via via;
	const char *roots; /* the text of the step that has PLAN_ROOTS, or NULL */
	bool spare;        /* the plan is a model: make only its steps up to PLAN_LATE */
	bool terminal;     /* one of the command's streams will be a terminal */
	int interrupt;     /* readable once the caller would rather not wait; or -1 */
	/* For osabox-bwrap: an engine in place of the plan's, and what only that engine reads. */
	const struct engine *engine;
	const void *engine_data;
};

#define SANDBOX_DEFAULTS ((struct sandbox_options){ .interrupt = -1 })

enum sandbox_state {
	SANDBOX_RUNNING,
	SANDBOX_STOPPED, /* a signal has just stopped the command */
	SANDBOX_ENDED,   /* see `ending` */
};

struct sandbox {
	const struct sandbox_methods *methods;
	int fd;
	uint64_t wake_at;
	int fds[SANDBOX_FD_COUNT]; /* -1 where there is none; fd_take() those that you use */
	int terminal;              /* likewise, the master of the command's pty */
	struct enforcement enforcement;
	struct ending ending;
};

/* A sandbox that is killed meanwhile is no failure of the first two: step() tells of it. */
struct sandbox_methods {
	/*
	 * Makes a spare the sandbox of this plan, which must outlive it. -ESTALE: it does not fit,
	 * and a new sandbox may do better.
	 */
	int (*complete)(struct sandbox *sandbox, const struct sandbox_plan *plan,
			const char *roots);
	/* Returns once the command is about to be executed. After a failure, nothing has run. */
	int (*exec)(struct sandbox *sandbox, const struct command_plan *command,
		    const struct inherited *inherited);
	enum sandbox_state (*step)(struct sandbox *sandbox);
	void (*control)(struct sandbox *sandbox, enum request_type type, uint32_t value);
	/* Of a kept sandbox: the LIMIT_BIT()s that it has met since the last call. */
	uint32_t (*take_reached)(struct sandbox *sandbox);
	/* Waits for the kernel to take the sandbox down, so report the result first. */
	void (*destroy)(struct sandbox *sandbox);
};

static inline void
sandbox_destroy(struct sandbox *sandbox)
{
	if (sandbox)
		sandbox->methods->destroy(sandbox);
}

/* The rest is for those who implement the methods. */

static inline void
sandbox_init(struct sandbox *sandbox, const struct sandbox_methods *methods)
{
	*sandbox = (struct sandbox){ methods, .fd = -1, .wake_at = CLOCK_NEVER, .terminal = -1 };
	FOR_EACH(fd, sandbox->fds)
		*fd = -1;
}

/* Takes the descriptors that came with a report. */
static inline void
sandbox_take_fds(struct sandbox *sandbox, struct message *report)
{
	int *places = report->type == REPORT_STARTED ? &sandbox->terminal : sandbox->fds;

	for (size_t slot = 0; slot < report->fd_count; slot++)
		if (places[slot] < 0)
			places[slot] = fd_take(&report->fds[slot]);
}

static inline void
sandbox_close_fds(struct sandbox *sandbox)
{
	fd_close(&sandbox->terminal);
	FOR_EACH(fd, sandbox->fds)
		fd_close(fd);
}
