/*
 * What bubblewrap's command line can say, and a policy cannot. Such a sandbox gets the walls that
 * it names and no others: no filter or Landlock of ours, and a writable root. Its command keeps the
 * caller's session, terminal and open descriptors, and its children may outlive it.
 *
 * The sandbox_plan beside it has the ids, the limits, and as `workdir` the caller's directory, in
 * which a relative source is found. A descriptor is named by its number in the caller.
 */
#pragma once

#include "base/fd.h"
#include "launcher/init/setup.h"

enum bwrap_trait {
	BWRAP_NEW_SESSION = 1 << 0,
	BWRAP_DIE_WITH_PARENT = 1 << 1, /* with the supervisor, that is */
	BWRAP_AS_PID_1 = 1 << 2,
	BWRAP_DISABLE_USERNS = 1 << 3,
	BWRAP_ASSERT_NO_USERNS = 1 << 4,
	BWRAP_MAPPED_OUTSIDE = 1 << 5,   /* somebody else writes the id maps, before REQUEST_EXEC */
	BWRAP_SET_CAPABILITIES = 1 << 6, /* else only the bounding set is narrowed to them */
	BWRAP_SEEK_DIRECTORY = 1 << 7,   /* if `chdir` is not there: $HOME, and then / */
	BWRAP_TELL_NAMESPACES = 1 << 8,  /* fill in the enforcement's `namespaces` */
	BWRAP_ALL_TRAITS = (1 << 9) - 1,
};

enum bwrap_plan_fd {
	BWRAP_FD_USERNS,  /* to build the sandbox in */
	BWRAP_FD_USERNS2, /* to enter once it is built */
	BWRAP_FD_PIDNS,
	BWRAP_FD_SYNC,  /* open while anything in the sandbox lives */
	BWRAP_FD_BLOCK, /* the command starts once this is readable */
	BWRAP_PLAN_FD_COUNT,
};

/* Each acts on `target`, and may create it in the host's directories too. */
enum step_kind {
	STEP_BIND,
	STEP_TMPFS,
	STEP_PROC,
	STEP_DEVPTS,
	STEP_MQUEUE,
	STEP_DIRECTORY,
	STEP_FILE, /* that holds what `fd` gives */
	STEP_DATA, /* the same, but bound on the target, and in no directory */
	STEP_SYMLINK,
	STEP_LAYER,     /* `source`, for the next overlay; the lowest comes first */
	STEP_UPPER,     /* where that overlay's writes go */
	STEP_WORK,      /* and its work directory */
	STEP_OVERLAY,   /* if writable with no STEP_UPPER, its writes end with the sandbox */
	STEP_READ_ONLY, /* the mount at the target, and not those below it */
	STEP_GUARD,     /* read-only, if it is there and could be written */
	STEP_CHMOD,
	STEP_KIND_COUNT,
};

/* Beside PLAN_WRITABLE, PLAN_NO_EXEC, PLAN_DEVICE and PLAN_OPTIONAL. */
#define STEP_FROM_FD (PLAN_OPTIONAL << 1)        /* the command then does not get `fd` */
#define STEP_CLOSED_PARENTS (PLAN_OPTIONAL << 2) /* whatever `mode` is */

struct step {
	enum step_kind kind;
	uint32_t flags;
	uint32_t mode; /* parents that it needs are closed to whom this gives nothing */
	union {
		uint64_t size; /* LIMIT_NONE for the kernel's default */
		uint64_t fd;
	};
	const char *source, *target;
};

struct bwrap_plan {
	uint32_t namespaces; /* CLONE_NEW*; the mount namespace is always new */
	uint32_t traits;
	uint64_t capabilities; /* a bit for each that the command keeps */
	struct {
		struct step *items;
		size_t count;
	} steps;
	int fds[BWRAP_PLAN_FD_COUNT]; /* -1 where there is none */
	struct descriptors filters;   /* of seccomp programs, loaded in order */
	struct strings lock_files;
	const char *argv0, *hostname, *exec_label, *file_label; /* or NULL */
	/* All that the caller has open, its streams too; and where a builder holds each of them. */
	struct descriptors open, received;
};

/* In the order of an enforcement's `namespaces`. */
extern const struct bwrap_namespace {
	uint32_t flag;
	const char *name; /* in /proc/PID/ns */
} bwrap_namespaces[NAMESPACE_KINDS];

/* The inode of this process's own, or 0. */
uint64_t bwrap_namespace_inode(const struct bwrap_namespace *kind);

static inline const struct bwrap_plan *
bwrap_plan_of(const struct setup *setup)
{
	return setup->engine_data;
}

/* Whether the plan has one of these traits, or one of these CLONE_NEW* namespaces. */
static inline bool
bwrap_has(const struct setup *setup, uint32_t traits)
{
	return bwrap_plan_of(setup)->traits & traits;
}

static inline bool
bwrap_unshares(const struct setup *setup, uint32_t namespaces)
{
	return bwrap_plan_of(setup)->namespaces & namespaces;
}

/* Refuses, by its option's name, what the helper must not do for a caller. */
int bwrap_check_for_helper(const struct sandbox_plan *plan, const struct bwrap_plan *bwrap);

/* The engine's methods that carry a plan to the helper's builder. */
int bwrap_send(int connection, const void *data);
int bwrap_receive(int connection, struct sandbox_plan *plan, const void **data);
void bwrap_release(const void *data);
