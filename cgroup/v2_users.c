/*
 * The helper's tree. It lies outside the helper's own cgroup and so outlives it.
 *
 *   osabox/user-UID/          root's: the ceilings
 *     conn-N/                 the user's, and used again by the next connection with that number
 *       builder/              made anew for each connection
 *       osabox-run-PID-TAG/   made by the builder
 */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

/* Cgroups cost the kernel memory. A connection needs three, and may find a stale run's. */
#define DESCENDANTS_MAX 4096

static int
open_branch(int parent, const char *name)
{
	AUTO_CLOSE int directory = cgroup_make_directory(parent, name);

	TRY(directory);
	TRY(cgroup_hand_down(directory, CGROUP_ALL_CONTROLLERS));
	return fd_take(&directory);
}

static int
open_group(void)
{
	AUTO_CLOSE int top = fd_open(AT_FDCWD, CGROUP_MOUNT, O_PATH | O_DIRECTORY, 0, 0);
	struct statfs mount;

	if (top < 0 || fstatfs(top, &mount) < 0 || mount.f_type != CGROUP2_SUPER_MAGIC)
		return error_set(-ENOTSUP, CGROUP_MOUNT " is not cgroup v2. Boot with "
							"systemd.unified_cgroup_hierarchy=1.");
	if (faccessat(top, "cgroup.procs", W_OK, AT_EACCESS) < 0)
		return error_set(-ENOTSUP, CGROUP_MOUNT " is not writable. Mount it so.");
	TRY(cgroup_hand_down(top, CGROUP_ALL_CONTROLLERS));
	return open_branch(top, CGROUP_GROUP);
}

/* The cgroup may still carry a ceiling of an earlier policy. */
static int
lift(int directory, const char *file)
{
	int code = fd_write_file(directory, file, "max");

	if (code < 0 && code != -ENOENT) /* without swap accounting */
		return error_set(code, "Cannot set the cgroup's %s: %m.", file);
	return 0;
}

static int
set_ceilings(int user, const struct cgroup_limits *ceilings)
{
	if (ceilings->memory == CGROUP_NO_LIMIT) {
		TRY(lift(user, "memory.max"));
		TRY(lift(user, "memory.swap.max"));
	} else {
		TRY(cgroup_limit_memory(user, ceilings->memory));
	}
	TRY(ceilings->cpus > CGROUP_CPUS_MAX ? lift(user, "cpu.max")
					     : cgroup_limit_cpus(user, ceilings->cpus));
	TRY(ceilings->tasks > CGROUP_TASKS_MAX
		    ? lift(user, "pids.max")
		    : cgroup_set_number(user, "pids.max", ceilings->tasks));
	return cgroup_set_number(user, "cgroup.max.descendants", DESCENDANTS_MAX);
}

/* Enough to make cgroups below it and to start processes there. Its own limits stay root's. */
static int
delegate(int directory, uid_t uid)
{
	if (fchown(directory, uid, -1) < 0 || fchownat(directory, "cgroup.procs", uid, -1, 0) < 0)
		return error_set(-errno, "Cannot delegate the cgroup: %m.");
	return 0;
}

/*
 * With CLONE_INTO_CGROUP, some kernels compare the number of times that cgroup.kill has struck the
 * parent's cgroup with the number for the child's, and kill the child if they differ. So a leaf
 * that was struck once would be of no use again. One that still has members cannot be replaced.
 */
static int
open_new_leaf(int connection)
{
	(void)unlinkat(connection, "builder", AT_REMOVEDIR);
	return cgroup_make_directory(connection, "builder");
}

int
cgroup_open_connection(uid_t uid, unsigned number, const struct cgroup_limits *ceilings)
{
	AUTO_CLOSE int group = open_group();
	AUTO_CLOSE int user = -1;
	AUTO_CLOSE int connection = -1;
	char name[CGROUP_NAME_MAX];

	TRY(group);
	snprintf(name, sizeof(name), "user-%u", uid);
	user = open_branch(group, name);
	TRY(user);
	TRY(set_ceilings(user, ceilings));
	snprintf(name, sizeof(name), "conn-%u", number);
	connection = open_branch(user, name);
	/* The user has a say in this one, and must not be able to make the host look unfit. */
	TRY(connection == -ENOTSUP ? -EIO : connection);
	TRY(delegate(connection, uid));
	return open_new_leaf(connection);
}
