/* What the files of this folder share. Everyone else includes cgroup/cgroup.h. */
#pragma once

#include <limits.h>

#include "cgroup/cgroup.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_GROUP "osabox"
#define CGROUP_RUN_PREFIX "osabox-run-"
#define CGROUP_NAME_MAX 48
#define CGROUP_SYSTEMD_MARK "/run/systemd/system" /* there if systemd is init */
#define CGROUP_RUN_SETUP "Run `sudo osaboxctl cgroup setup`."

/* The most that pids.max takes, and far more CPUs than there are. Beyond them nothing binds. */
#define CGROUP_TASKS_MAX (4ULL << 20)
#define CGROUP_CPUS_MAX (1000ULL << 20)

enum {
	CGROUP_MEMORY,
	CGROUP_PIDS,
	CGROUP_CPU,
	CGROUP_CONTROLLER_COUNT, /* of those that hold a limit */
	CGROUP_CPUACCT = CGROUP_CONTROLLER_COUNT,
	CGROUP_UNIFIED, /* v2's one hierarchy; also the number of v1's */
};

#define CGROUP_BIT(controller) (1U << (controller))
#define CGROUP_ALL_CONTROLLERS (CGROUP_BIT(CGROUP_CONTROLLER_COUNT) - 1)

/* A descriptor is -1 until it is opened. */
struct cgroup_run {
	const struct cgroup_version *version;
	unsigned controllers; /* CGROUP_BIT()s */
	char name[CGROUP_NAME_MAX];
	int parent, directory; /* under v1, those of the memory hierarchy */
	int borrowed;          /* v2: the cgroup that the caller left, and goes back to */
	int alarm;             /* v1 */
};

/* One attempt at removing a run's cgroup. -EBUSY while it has members. */
typedef int cgroup_remover(int parent, const char *name);

struct cgroup_version {
	int number;
	int (*probe)(unsigned controllers);
	int (*create)(struct cgroup_run *run, const struct cgroup_limits *limits);
	int (*attach)(struct cgroup_run *run, pid_t pid);
	void (*read)(struct cgroup_run *run, struct cgroup_usage *usage);
	cgroup_remover *remove;
};

extern const struct cgroup_version cgroup_v1, cgroup_v2;

/* files.c: where the kernel's files are, and what they hold. */

extern const char *const cgroup_controller_names[CGROUP_UNIFIED];
extern char cgroup_mounts[CGROUP_UNIFIED + 1][PATH_MAX]; /* "" for what is not mounted */

/* Fills cgroup_mounts. Returns the version, 2 or 1, that has the memory controller. */
int cgroup_find_mounts(void);

/* The controllers that a file such as cgroup.controllers lists. None if it cannot be read. */
unsigned cgroup_read_controllers(int directory, const char *file);

/* The number after `key` in a file of "key number" lines, or with NULL its only one. Else 0. */
uint64_t cgroup_read_number(int directory, const char *file, const char *key);

int cgroup_set_number(int directory, const char *file, uint64_t value); /* or CGROUP_NO_LIMIT */

struct cgroup_bandwidth {
	uint64_t quota_us, period_us;
};

struct cgroup_bandwidth cgroup_bandwidth(uint64_t thousandths);

/*
 * claim.c: whose a run's directory is. Its launcher holds a flock() on it, which the kernel
 * drops however the launcher ends. So a directory that can be locked is stale.
 */

/* Makes a directory below run->parent and locks it. Sets run->name and run->directory. */
int cgroup_claim(struct cgroup_run *run);

void cgroup_sweep(int parent, cgroup_remover *remover);
void cgroup_release(struct cgroup_run *run, cgroup_remover *remover);

/* v2.c: returns the caller to run->borrowed. */
void cgroup_step_back(const struct cgroup_run *run);

/* v2_home.c: the cgroup below which runs may be made. */

struct cgroup_home {
	int directory; /* -1 if a scope must first be asked of the user's systemd */
	bool occupied; /* by the caller alone, who must step aside */
};

/* Changes nothing. -ENOTSUP if there is none with these controllers. */
int cgroup_find_home(unsigned controllers, struct cgroup_home *home);

/* Has the calling process moved to a new, delegated scope of its systemd, or gives -ENOTSUP. */
int cgroup_systemd_enter_scope(void);
