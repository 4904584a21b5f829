/* The sandbox's first process, and what passes between it and the supervisor. */
#pragma once

#include "launcher/engine.h"

/* The descriptors that can come with NOTICE_STARTED: each run_fd, and then the watch's. */
enum notice_fd {
	NOTICE_FD_PROC = RUN_FD_COUNT,
	NOTICE_FD_TMP,
	NOTICE_FD_SHM,
	NOTICE_FD_SEGMENTS,
	NOTICE_FD_MEMORY,
	NOTICE_FD_COUNT,
};

/* All that init needs. It has a copy, since it is a child of the supervisor. */
struct setup {
	const struct plan *plan;
	struct heritage heritage;
	int channel;          /* to the supervisor: orders come in, notices go out */
	bool within;          /* the user namespace is the builder's, and is there already */
	bool inherits_limits; /* init descends from the caller, and has its rlimits */
	bool has_filter;      /* Osabox's own, to which the command's must be added */
	bool has_cgroup;
	bool caps_pids;      /* with none, root's tasks are held by its namespace's pid_max */
	const char *warning; /* why there is none; said once the walls stand */
	uid_t uid, host_uid; /* the caller's, in the new user namespace and outside it */
	gid_t gid, host_gid;
	uint64_t held[LIMIT_COUNT]; /* the plan's limits, with what a runtime needs on top */
	uint64_t deadline;
	int fds[NOTICE_FD_COUNT]; /* to hand out */
	const char *directory;    /* of a custom plan: the one that was found */
	uint64_t namespaces[LAUNCHER_NAMESPACE_COUNT]; /* to tell */
	uint32_t (*find_reached)(void); /* optional: at the end, for the notice's `reached` */
	int terminal;                   /* the slave of the command's pty, or -1 */
};

enum notice_kind {
	NOTICE_NONE,
	NOTICE_GREETING,  /* it waits for a plan: see launcher/inner.h, native/rest.h */
	NOTICE_STARTED,   /* value: a bit for each notice_fd that is attached */
	NOTICE_STOPPED,   /* the command was stopped by a signal */
	NOTICE_REFUSED,   /* value: the negative errno of the stage that failed; with text */
	NOTICE_FAILED,    /* value: the exit status, 125 to 127; with text */
	NOTICE_EXITED,    /* value: the wait status */
	NOTICE_TIMED_OUT, /* value: the wait status */
};

struct notice {
	enum notice_kind kind;
	int value;
	uint32_t survivors; /* the processes that outlived the command */
	uint32_t reached;   /* LIMIT_BIT()s that only init can see */
	uint64_t cpu_ms, largest_resident;
	uint64_t namespaces[LAUNCHER_NAMESPACE_COUNT];
	char text[ERROR_TEXT_MAX];
};

static inline bool
setup_is_isolated(const struct setup *setup)
{
	return setup->plan->engine != PLAN_ENGINE_NONE;
}

/* A run that has lasted so long may last much longer, and should be small meanwhile. */
#define INIT_SETTLE_MS 200

struct stage {
	int (*run)(struct setup *setup);
};

/* With no channel, descriptors, heritage or deadline yet. */
struct setup setup_initial(const struct plan *plan);

/* Sets the deadline from the plan's timeout, unless it is set. */
void setup_start_clock(struct setup *setup);

/* Goes through `stages`, which end with an empty row, runs the command, reports and exits. */
_Noreturn void init_main(struct setup *setup, const struct stage *stages);

/* Its first part and its last. A failure with no text gets error_text(). */
int init_set_up(struct setup *setup, const struct stage *stages);
_Noreturn void init_report(const struct setup *setup, struct notice *ending);

/* init_main() with the stages of the native engine, or of rung 0. */
_Noreturn void native_main(struct setup *setup);

/* Starts the command, looks after it until it ends, ends all else, and fills in the notice. */
void reaper_run(struct setup *setup, struct notice *ending);

/* Fills in what the children that have been reaped used. */
void reaper_add_usage(struct notice *ending);
