/* Finds, makes, reads and removes a run's cgroup. No cgroup that is not ours is changed. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

#define CGROUP_NO_LIMIT UINT64_MAX

struct cgroup_limits {
	uint64_t memory; /* bytes, swap included */
	uint64_t cpus;   /* thousandths of a CPU */
	uint64_t tasks;  /* of all members */
	bool survives;   /* when memory runs out, the kernel kills one member and not all */
};

struct cgroup_usage {
	uint64_t peak_memory, cpu_ms; /* 0 where the kernel does not say */
	uint64_t out_of_memory;       /* how often the kernel has killed for want of memory */
	uint64_t tasks_refused;       /* how many forks have failed on the limit */
};

struct cgroup_run;

/*
 * The version, 2 or 1, that cgroup_create() would use. Changes nothing. If the host offers
 * neither: -ENOTSUP, and a message of one sentence for why and one for the remedy.
 */
int cgroup_probe(void);

/*
 * Makes an empty cgroup with these limits, and removes those that dead launchers left.
 * Returns its version, or -ENOTSUP as above. Any other error means that a cgroup is available
 * but could not be made. The calling process may itself be moved, to a scope of the user's
 * systemd or to a leaf of the delegated cgroup that it has to itself.
 */
int cgroup_create(const struct cgroup_limits *limits, struct cgroup_run **run);

/* The directory for CLONE_INTO_CGROUP, or -1 if the process must be attached instead. */
int cgroup_directory(const struct cgroup_run *run);
int cgroup_attach(struct cgroup_run *run, pid_t pid);

/*
 * Becomes readable when the cgroup runs out of memory, where the kernel would kill only one
 * process (v1); the caller then ends the run. Poll it, but do not read or close it.
 * -1 where the kernel kills them all.
 */
int cgroup_alarm(const struct cgroup_run *run);

void cgroup_read(struct cgroup_run *run, struct cgroup_usage *usage);

/*
 * Whether the run has met its memory limit and nearly all that it holds now cannot be reclaimed.
 * The kernel need not kill such a run: it may stall its sockets, or evict and reread its last few
 * pages of code without end. Always false under v1.
 */
bool cgroup_memory_is_full(const struct cgroup_run *run);

/* The descriptors that cgroup_destroy() needs. Some may be -1. */
#define CGROUP_FDS 3
void cgroup_list_fds(const struct cgroup_run *run, int fds[CGROUP_FDS]);

/* Call it once every member has been reaped. Takes NULL. */
void cgroup_destroy(struct cgroup_run *run);

/*
 * For the helper, as root. Sets the ceilings of all the user's connections together, delegates
 * the cgroup of this one, and returns a leaf of it for CLONE_INTO_CGROUP. A process in that leaf
 * can use cgroup_create(). -ENOTSUP as above, if the host has no cgroup v2 to offer.
 */
int cgroup_open_connection(uid_t uid, unsigned number, const struct cgroup_limits *ceilings);

/*
 * For root, in programs that link setup.c and libcgroup. The first delegates cgroups to a user
 * until the next boot, and returns the pid of the shell that it moved there, or 0.
 */
pid_t cgroup_set_up(uid_t uid);
int cgroup_take_down(void);
