/*
 * A sandbox's plan, as plain data; plan/command.h has a command's. The policy makes plans and
 * builds nothing, and engines carry them out and know no policy. Nobody changes a plan once it is
 * made. Everything that a plan points at lives in its arena.
 */
#pragma once

#include "base/arena.h"
#include "plan/limit.h"
#include "plan/marks.h"

#define PLAN_HOSTNAME "osabox"
#define PLAN_PATH "/usr/local/bin:/usr/bin:/bin"
#define PLAN_NOBODY 65534 /* the uid and gid under which a root caller appears */

/* Where a sandbox that has egress finds its way out. */
#define PLAN_PROXY_ADDRESS "127.0.0.2" /* also that of most allowed names: see plan/ports.h */
#define PLAN_PROXY_PORT 61080          /* above the ports that the kernel hands out */
#define PLAN_HTTPS_PORT 443
#define PLAN_RESOLVER_ADDRESS "127.0.0.1"
#define PLAN_RESOLVER_PORT 53
#define PLAN_PROXY_SOCKET "/run/osabox/proxy.sock"
#define PLAN_PROXY_ROOTS "/run/osabox/ca.pem"
#define PLAN_JAVA_ROOTS "/run/osabox/ca.p12"
#define PLAN_FILE_TOOL "/run/osabox/file" /* in a kept sandbox */
#define PLAN_TOOLS "/run/osabox/bin"

#define PLAN_GIT_SETTINGS "/run/osabox/gitconfig"
#define PLAN_GIT_IGNORE "/run/osabox/gitignore"

/* Not at the path of the user's own home, so that nothing is ever mounted inside a kept one. */
#define PLAN_KEPT_HOME "/run/osabox/home"

enum plan_engine {
	PLAN_ENGINE_NONE,
	PLAN_ENGINE_NATIVE,
	PLAN_ENGINE_PODMAN,
	PLAN_ENGINE_GVISOR,
	PLAN_ENGINE_COUNT,
};

extern const char *const plan_engine_names[PLAN_ENGINE_COUNT];

/* The steps that fill the empty root, in order. Each acts on `target`, a path inside. */
enum plan_mount_kind {
	PLAN_BIND,      /* the host's `source`, with the mounts below it */
	PLAN_TMPFS,     /* empty, of at most `size` bytes, with `mode` */
	PLAN_PROC,      /* a fresh /proc */
	PLAN_DEVPTS,    /* a fresh set of terminals */
	PLAN_DIRECTORY, /* with `mode` */
	PLAN_FILE,      /* that holds the text `source`, with `mode` */
	PLAN_SYMLINK,   /* that points at `source` */
	PLAN_SOCKET,    /* that listens, and is handed out for the proxy */
	/*
	 * These three cover what an earlier step brought in, and do nothing if it is not there.
	 * In a writable bind they also pin each parent, so that the target cannot be moved aside.
	 */
	PLAN_PROTECT, /* read-only */
	PLAN_HIDE,    /* empty and read-only */
	PLAN_PIN,     /* as it is */
	PLAN_MOUNT_KIND_COUNT,
};

enum plan_mount_flag {
	PLAN_WRITABLE = 1 << 0,
	PLAN_NO_EXEC = 1 << 1,
	PLAN_DEVICE = 1 << 2,   /* device nodes work */
	PLAN_OPTIONAL = 1 << 3, /* a missing source is passed over */
	PLAN_RESOLVED = 1 << 4, /* `source` was checked as it stands: a symlink in it is an error */
	PLAN_LATE = 1 << 5,     /* from here on, the steps depend on the request */
	PLAN_ROOTS = 1 << 6, /* the file's text is the certificates that the proxy's client gives */
	PLAN_MEASURED = 1 << 7, /* its growth counts towards work_size */
	PLAN_UNREADABLE =
		1 << 8,         /* what is hidden cannot be opened, and so is not taken for empty */
	PLAN_FOR_JAVA = 1 << 9, /* PLAN_ROOTS, in the forms of plan/trust.h */
	PLAN_FOR_CHROMIUM = 1 << 10,
	PLAN_ALL_FLAGS = (1 << 11) - 1,
};

struct plan_mount {
	enum plan_mount_kind kind;
	uint32_t flags;
	uint32_t mode;
	uint64_t size; /* LIMIT_NONE for the kernel's default */
	const char *source, *target;
};

/* Why the plan is as it is. This goes to `explain`, the result and the log; no engine reads it. */
struct plan_origin {
	const char *policy;        /* its path, or "built-in" */
	const char *agent, *trust; /* NULL when a person is typing */
	const char *session;       /* NULL for a run that is its own session */
	const char *row;           /* of [trust], in lower case */
	const char *level;
	struct strings toolchains, keep_env; /* the level's, as any source has narrowed them */
	uint64_t limits[LIMIT_COUNT];        /* the level's, which the request may have changed */
	struct strings grants;
	struct strings warnings; /* for whoever starts the run */
};

/* A budget that nobody uses for a day is forgotten, so no period can be longer. */
#define PLAN_REFILL_LEAST_MS 1000
#define PLAN_REFILL_MOST_MS (UINT64_C(24) * 60 * 60 * 1000)

/* Whether a budget is whole again sooner with the period `a` than with `b`. */
static inline bool
plan_refills_sooner(uint64_t a, uint64_t b)
{
	return a != 0 && (b == 0 || a < b);
}

/* Who is asked before each request. */
enum plan_approver {
	PLAN_APPROVER_NONE,
	PLAN_APPROVER_GATEWAY,
	PLAN_APPROVER_PERSON,
	PLAN_APPROVER_COUNT,
};

#define PLAN_ANY_HOST "*" /* an entry of `allow`, under PLAN_APPROVER_PERSON alone */

/* What one grant lets through the proxy. A request must fit one of these whole. */
struct plan_egress {
	const char *grant; /* NULL for the hosts of --allow */
	struct strings allow, tunnel, tcp;
	struct strings methods;      /* empty for any */
	struct strings post;         /* HOST/PATH patterns, to which POST is allowed too */
	struct strings resolve;      /* HOST=ADDRESS:PORT */
	struct strings secrets;      /* names, each in plan->secrets */
	struct strings capabilities; /* whose calls are charged to this grant */
	const char *ca_file;         /* or NULL */
	uint64_t requests, bytes;    /* LIMIT_NONE where there is none */
	uint64_t requests_refill_ms, bytes_refill_ms; /* 0 for a budget that never refills */
	enum plan_approver approve;
	uint64_t approve_timeout_ms; /* or LIMIT_NONE; 0 for the default */
	bool websocket;
};

static inline uint64_t
plan_approve_timeout(const struct plan_egress *grant, enum plan_approver approver)
{
	if (grant->approve_timeout_ms)
		return grant->approve_timeout_ms;
	return approver == PLAN_APPROVER_PERSON ? 5 * 60 * 1000 : 30 * 1000;
}

/* A source of untrusted input, and what meeting it does to this run. */
struct plan_source {
	const char *name;
	struct strings grants; /* a reply under one of these is the source's */
	const char *row;       /* that applies from then on */
	struct strings keeps;  /* that row's grants: no other remains */
	struct strings takes;  /* for people: those of the caller's that do not */
	const char *level;     /* for people too; NULL if the levels cannot be combined */
};

/* A listener inside, at an address that stands for a name. See plan/ports.h. */
struct plan_port {
	const char *name; /* or a wildcard */
	uint32_t address; /* its number, from 1 */
	uint32_t port;
	bool plain; /* it is for `tcp`; the others get a ClientHello */
};

/* The value is never part of a plan. */
struct plan_secret {
	const char *name;
	const char *placeholder; /* of letters, digits and "-" alone */
	struct strings hosts, headers;
	bool system, git;
};

enum plan_home {
	PLAN_HOME_WORKDIR,
	PLAN_HOME_TMP,
	PLAN_HOME_SESSION,
	PLAN_HOME_PROJECT,
	PLAN_HOME_COUNT,
};

extern const char *const plan_home_names[PLAN_HOME_COUNT];

/* What is done in the work directory before and after each command. The lists are of patterns. */
struct plan_workspace {
	enum plan_home home;
	bool snapshot;
	struct strings skip;
	uint64_t snapshot_size; /* the bound on the store, or LIMIT_NONE */
	struct strings hold, hide;
	bool git;               /* its hooks, and the settings that run a program, are held */
	const char *git_common; /* a linked worktree's common directory, if it is bound; or NULL */
};

struct sandbox_plan {
	struct arena arena;
	struct plan_origin origin;

	enum plan_engine engine;
	uint32_t rung;
	const char *image;   /* its name, or NULL; its files are among the mounts */
	int image_lock;      /* with an image: keeps those files until request_release() */
	const char *seccomp; /* for podman: a profile in place of our filter; or NULL */
	uint32_t uid, gid;   /* as seen inside */
	struct {
		struct plan_mount *items;
		size_t count;
	} mounts;
	struct {
		struct plan_egress *items;
		size_t count;
	} egress;
	struct {
		struct plan_port *items;
		size_t count;
	} ports;
	struct {
		struct plan_secret *items;
		size_t count;
	} secrets;
	struct {
		struct plan_source *items;
		size_t count;
	} sources;          /* without any, no marks are kept */
	struct marks marks; /* that it obeys; the run stores the new ones before it starts */
	struct strings capabilities; /* of all its grants: what `call` may name */
	const char *upstream;        /* a proxy to go through, or NULL */
	bool listen;                 /* open the proxy's ports inside */

	const char *workdir; /* absolute, free of symlinks, the same inside and out; or NULL */
	const char *start;   /* where commands start: the work directory, or one below it */
	struct plan_workspace workspace;
	const char *home; /* a kept home's directory on the host, or NULL */
	int home_lock;    /* with one: keeps it until request_release() */

	uint64_t limits[LIMIT_COUNT]; /* LIMIT_NONE where there is none; a command has its own
					 timeout */
	bool require_cgroup;

	bool kept;              /* it is a session's, and outlasts its commands */
	uint64_t idle_ms;       /* after which such a one ends; or LIMIT_NONE */
	struct strings publish; /* the ports that an agent may publish, as PORT or FIRST-LAST */
};

/* An empty plan, with no limits, for the calling user. */
void plan_init(struct sandbox_plan *plan);
void plan_free(struct sandbox_plan *plan);

bool plan_has_limits(const struct sandbox_plan *plan);
bool plan_wants_cgroup(const struct sandbox_plan *plan); /* for a limit on memory, CPUs or tasks */

const struct plan_source *plan_find_source(const struct sandbox_plan *plan, const char *name);

/* The first of the marks that takes this grant away, or NULL. `grant` is NULL for --allow. */
const struct mark *plan_find_taker(const struct sandbox_plan *plan, const struct marks *marks,
				   const char *grant);

/* "the row R applies: level L, without G", for a sentence about the source. */
const char *plan_describe_source(struct arena *arena, const struct plan_source *source);

/* How many steps come before the first that is PLAN_LATE; 0 if none is. */
size_t plan_early_steps(const struct sandbox_plan *plan);

/* The step that decides what is at this path inside, or NULL for the empty root. */
const struct plan_mount *plan_find_mount(const struct sandbox_plan *plan, const char *path);

/* Appends a step, copying its strings. */
void plan_add_mount(struct sandbox_plan *plan, struct plan_mount mount);
void plan_protect(struct sandbox_plan *plan, const char *path); /* unless it has that step */

/*
 * Appends what every sandbox of rung 1 and up holds: /usr, /etc, /dev, /proc and /tmp.
 * With an image, the host's /usr and its parts of /etc are left out.
 * Set the rung, the image, the limits and the egress first, and add the work directory and
 * other binds after. `home` is for /etc/passwd, and may be NULL.
 */
void plan_add_root(struct sandbox_plan *plan, const char *home);
