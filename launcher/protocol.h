/*
 * The messages that drive a sandbox. Requests go towards the command, and reports come back. They
 * are the same between a client and the helper's builder, between a supervisor and its init, and
 * between gVisor's outer init and its inner one.
 *
 *     CREATE or SETUP   ──►                 unless the other end is a fork of this one
 *     PROCEED           ──►                 to init
 *                       ◄──  WAITING        these two for a spare alone
 *     LATE_MOUNTS       ──►
 *                       ◄──  READY
 *     EXEC              ──►
 *                       ◄──  STARTED
 *     SIGNAL ...        ◄─►  STOPPED ...
 *                       ◄──  ENDED
 *
 * REFUSED may come in place of any report up to STARTED. The sandbox ends when the channel does.
 */
#pragma once

#include "base/channel.h"
#include "launcher/inherited.h"
#include "plan/command.h"
#include "plan/finding.h"
#include "plan/result.h"

#define LAUNCHER_BYTES_MAX (8 << 20)
#define KEPT_JOBS_MAX 128        /* with a process still alive, in one kept sandbox */
#define KEPT_CONNECTIONS_MAX 128 /* to its published ports */
#define TERMINAL_SIZE(rows, columns) ((uint32_t)(rows) << 16 | (columns))

enum request_type {
	REQUEST_CREATE,      /* to a builder */
	REQUEST_SETUP,       /* to osabox-init, under podman or gVisor */
	REQUEST_PROCEED,     /* init is in its cgroup */
	REQUEST_LATE_MOUNTS, /* a spare's whole plan */
	REQUEST_EXEC,        /* with a slot for each stream */
	/* These three go from a session to its init: see launcher/init/jobs.h. */
	REQUEST_START_JOB, /* of that number, with a slot for its channel */
	REQUEST_END_JOB,
	REQUEST_CONNECT, /* to that port, with a slot for a socket */
	/* These two are for the supervisor of a kept sandbox to send, and to be sent. */
	REQUEST_END_LARGEST, /* the job with the process that holds the most memory */
	REQUEST_REACHED,
	/* The rest control a command that has started. */
	REQUEST_SIGNAL,
	REQUEST_SIGNAL_GROUP,      /* its process group, as a terminal would */
	REQUEST_SIGNAL_FOREGROUND, /* the job that has its terminal */
	REQUEST_RESIZE,            /* its terminal, to TERMINAL_SIZE() */
	REQUEST_FREEZE,            /* stop every process */
	REQUEST_THAW,
	REQUEST_WAKE,   /* to the supervisor: an idle sandbox is about to get work */
	REQUEST_CANCEL, /* end every process now */
	REQUEST_TYPE_COUNT,
};

/* protocol.c shows which of these each type carries. */
struct request_fields {
	struct sandbox_plan plan;
	const char *roots;
	bool spare, has_engine_data;
	bool has_cgroup;
	const char *warning;
	uint32_t host_uid;
	struct command_plan command;
	struct inherited inherited;
	uint32_t value; /* a signal, a size, a port or the number of a job */
};

enum report_type {
	REPORT_WAITING, /* for SETUP or LATE_MOUNTS */
	REPORT_READY,   /* the walls stand; with a slot for each sandbox_fd */
	REPORT_STARTED, /* with a slot for the master of the command's pty */
	REPORT_STOPPED, /* by a signal */
	REPORT_REFUSED, /* no command has run, or will */
	REPORT_ENDED,
	REPORT_REACHED, /* in answer to REQUEST_REACHED; `ending` has it */
	REPORT_TYPE_COUNT,
};

/* What init opens inside the sandbox, and hands out. */
enum sandbox_fd {
	SANDBOX_FD_PROXY_PORT, /* these three listen, for the proxy */
	SANDBOX_FD_PROXY_SOCKET,
	SANDBOX_FD_HTTPS_PORT,
	SANDBOX_FD_RESOLVER, /* on which the queries arrive */
	SANDBOX_FD_PORTS,    /* a channel in which a socket waits for each of the plan's ports */
	SANDBOX_FD_DIAG,     /* a sock_diag socket, which lists the ports in use inside */
	SANDBOX_FD_PROC,     /* these five are the supervisor's: see struct watch_view */
	SANDBOX_FD_TMP,
	SANDBOX_FD_SHM,
	SANDBOX_FD_SEGMENTS,
	SANDBOX_FD_MEMORY,
	SANDBOX_FD_COUNT,
};

#define NAMESPACE_KINDS 6

/* How this host really carries a plan out. */
struct enforcement {
	bool by_helper;
	enum enforcer enforced_by;
	uint32_t watched;  /* LIMIT_BIT()s that the supervisor watches; the kernel holds the rest */
	uint32_t landlock; /* the ABI in use, or 0 */
	pid_t init;        /* as the host numbers it; every process inside descends from it */
	uint64_t limits[LIMIT_COUNT]; /* as enforced: affinity, for one, knows only whole CPUs */
	uint64_t namespaces[NAMESPACE_KINDS]; /* by inode, if the engine's init tells them */
	char no_cgroup[ERROR_TEXT_MAX];       /* under ENFORCER_RLIMIT: why, and the remedy */
};

enum end_cause {
	END_BY_ITSELF,
	END_TIMEOUT,
	END_MEMORY,
	END_WORK_SIZE,
	END_TASKS,
	END_CANCELLED,
	END_ERROR, /* of Osabox's, or the command could not be executed */
	END_CAUSE_COUNT,
};

/* How a command ended. Init says what it knows, and the supervisor adds the rest. */
struct ending {
	enum end_cause cause;
	int status;         /* the wait status; for END_ERROR, one that holds 125 to 127 */
	uint32_t reached;   /* LIMIT_BIT()s that it met without being killed */
	uint32_t survivors; /* the processes that outlived it */
	uint64_t wall_ms, cpu_ms, peak_memory;
	char text[ERROR_TEXT_MAX]; /* for END_ERROR */
	struct findings findings;
};

struct report_fields {
	struct enforcement enforcement; /* READY */
	int code;                       /* REFUSED: a negative errno; `ending` has the text */
	struct ending ending;           /* ENDED */
};

extern const struct protocol launcher_requests, launcher_reports;

void wire_ending(struct wire *wire, struct ending *ending);

/* Makes it an END_ERROR with error_text() and this exit status. Keeps what was used. */
void ending_fail(struct ending *ending, int exit_status);

/* These record a message if they fail. */
int request_exec(int channel, const struct command_plan *command,
		 const struct inherited *inherited);
int request_late_mounts(int channel, const struct sandbox_plan *plan, const char *roots);

/* Never waits, and records no message. */
int request_with_fd(int channel, enum request_type type, uint32_t value, int fd);

/* A peer that has gone is noticed by its channel's end, so these return nothing. */
void request_control(int channel, enum request_type type, uint32_t value);
void report_refusal(int channel, int code); /* with error_text() */
void report_ending(int channel, const struct ending *ending);
