/*
 * What every engine does, so that one loop can drive any of them. After start(), wait
 * until `fd` is readable or `wake_at` has come, call step(), and act on the event.
 */
#pragma once

#include <sys/types.h>

#include "launcher/heritage.h"
#include "launcher/launcher.h"

enum order_kind {
	ORDER_SIGNAL,       /* to the command */
	ORDER_SIGNAL_GROUP, /* to its process group, as a terminal would */
	ORDER_FREEZE,       /* stop every process */
	ORDER_THAW,
	ORDER_CANCEL,            /* end every process now */
	ORDER_SIGNAL_FOREGROUND, /* to the job that has its terminal */
	ORDER_KIND_COUNT,
};

struct order {
	enum order_kind kind;
	int signal;
};

enum run_event {
	RUN_QUIET,
	RUN_STOPPED, /* the command was stopped by a signal */
	RUN_ENDED,   /* call finish() */
};

/* What the sandbox hands out. Whoever takes one from `fds` closes it. */
enum run_fd {
	RUN_FD_TERMINAL, /* the master of the command's pty */
	/* These three listen inside, for the proxy. */
	RUN_FD_PROXY_PORT,
	RUN_FD_PROXY_SOCKET,
	RUN_FD_HTTPS_PORT,
	RUN_FD_COUNT,
};

struct run {
	const struct engine *engine;
	int fd;
	uint64_t wake_at;      /* base/clock.h */
	int fds[RUN_FD_COUNT]; /* -1 where there is none */
	struct launcher_offer offer;
};

/* What start() gives if the host keeps user namespaces from the caller. */
#define ENGINE_DENIED (-EUSERS)

struct engine {
	/*
	 * Returns once the walls stand; a later failure becomes the result. The plan must outlive
	 * the run. One with no argv builds the walls and ends with status 0.
	 */
	int (*start)(const struct plan *plan, const struct heritage *heritage, struct run **run);
	/*
	 * These two are for a run that was started ahead, from a native model that must outlive it.
	 * The first lets it begin on the steps of a plan that is not yet whole, or even allowed.
	 */
	void (*foresee)(struct run *run, const struct plan *draft);
	/*
	 * Goes on as start() would have with `plan`, and the heritage that it has. Release the run
	 * if it fails. -ESTALE means that nothing has run, and that a new start may do better.
	 */
	int (*resume)(struct run *run, const struct plan *plan);
	enum run_event (*step)(struct run *run);
	void (*order)(struct run *run, struct order order);
	void (*finish)(struct run *run, struct result *result);
	/* Waits for the kernel to take the sandbox down, so report the result first. */
	void (*release)(struct run *run);
};

/* The supervisor in this process, for any plan. */
extern const struct engine direct_engine;

/*
 * The same for a native plan, in a user namespace that is there already and whose capabilities we
 * hold.
 */
int native_start_within(const struct plan *plan, const struct heritage *heritage, uid_t host_uid,
			struct run **run);

/* For engines: a run with nothing open yet; and closing what it has. */
struct run run_initial(const struct engine *engine);
void run_close(struct run *run);

/* Starts the plan on the engine that it names. */
int engine_start(const struct plan *plan, enum launcher_via via, const struct heritage *heritage,
		 struct run **run);
