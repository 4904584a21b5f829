/* What the files of this folder share. Everyone else includes cgroup/cgroup.h. */
#pragma once

#include "cgroup/cgroup.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_GROUP "osabox"
#define CGROUP_RUN_PREFIX "osabox-run-"
#define CGROUP_NAME_MAX 48

/* The most that pids.max takes, and far more CPUs than there are. Beyond them nothing binds. */
#define CGROUP_TASKS_MAX (4ULL << 20)
#define CGROUP_CPUS_MAX (1000ULL << 20)

enum cgroup_controller {
	CGROUP_MEMORY,
	CGROUP_PIDS,
	CGROUP_CPU,
	CGROUP_CONTROLLER_COUNT,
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

struct cgroup_version {
	int number;
	int (*probe)(void);
	int (*create)(struct cgroup_run *run, const struct cgroup_limits *limits);
	int (*attach)(struct cgroup_run *run, pid_t pid);
	void (*read)(struct cgroup_run *run, struct cgroup_usage *usage);
	void (*destroy)(struct cgroup_run *run); /* also after a create() that failed */
};

extern const struct cgroup_version cgroup_v1, cgroup_v2;

/* values.c: what the kernel's files hold. */

extern const char *const cgroup_controller_names[CGROUP_CONTROLLER_COUNT];

/* The controllers that a file such as cgroup.controllers lists. None if it cannot be read. */
unsigned cgroup_read_controllers(int directory, const char *file);

/* The number after `key` in a file of "key number" lines, or with NULL its only one. Else 0. */
uint64_t cgroup_read_number(int directory, const char *file, const char *key);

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

/* One attempt at removing a run's cgroup. -EBUSY while it has members. */
typedef int cgroup_remover(int parent, const char *name);

void cgroup_sweep(int parent, cgroup_remover *remover);
void cgroup_release(struct cgroup_run *run, cgroup_remover *remover);

/* v2.c: the steps that the helper's tree shares with a run. Each records a message. */

int cgroup_make_directory(int parent, const char *name); /* opens it, new or not */
int cgroup_hand_down(int directory, unsigned controllers);
int cgroup_set_number(int directory, const char *file, uint64_t value);
int cgroup_limit_memory(int directory, uint64_t bytes); /* swap included */
int cgroup_limit_cpus(int directory, uint64_t thousandths);

/* v2_home.c: the cgroup below which runs may be made. */

#define CGROUP_SCOPE_PREFIX "osabox-"

struct cgroup_home {
	int directory; /* -1 if a scope must first be asked of the user's systemd */
	bool occupied; /* by the caller alone, who must step aside */
};

/* Changes nothing. -ENOTSUP if there is none with these controllers. */
int cgroup_find_home(unsigned controllers, struct cgroup_home *home);

/* systemd.c: the user's service manager. */

bool cgroup_systemd_is_there(void);

/* Has the calling process moved to a new, delegated scope. -ENOTSUP if that fails. */
int cgroup_systemd_enter_scope(void);
