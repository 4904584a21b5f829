#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define LAUNCHER_LEAF "osabox-launcher"

/* Cgroups cost the kernel memory. A connection needs three, and may find a stale run's. */
#define DESCENDANTS_MAX 4096

/* Under Linux before 6.1, swapaccount=0 leaves no way to keep a run out of swap. */
static int
check_swap_accounting(int directory)
{
	struct sysinfo system;

	if (faccessat(directory, "memory.swap.max", F_OK, 0) == 0 ||
	    faccessat(directory, "memory.max", F_OK, 0) < 0 ||
	    (sysinfo(&system) == 0 && system.totalswap == 0))
		return 0;
	return error_set(-ENOTSUP, "Swap accounting is off. Boot with swapaccount=1.");
}

static int
v2_probe(unsigned controllers)
{
	struct cgroup_home home;
	int code;

	TRY(cgroup_find_home(controllers, &home));
	code = home.directory < 0 ? 0 : check_swap_accounting(home.directory);
	fd_close(&home.directory);
	return code;
}

/* `sign` is '+' or '-'. The kernel takes all of one write or none of it. */
static int
switch_controllers(int directory, char sign, unsigned controllers)
{
	char text[64] = "";

	for (int i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
		if (controllers & CGROUP_BIT(i))
			snprintf(text + strlen(text), sizeof(text) - strlen(text), "%c%s ", sign,
				 cgroup_controller_names[i]);
	return fd_write_file(directory, "cgroup.subtree_control", "%s", text);
}

static int
hand_down(int directory, unsigned controllers)
{
	unsigned lacking =
		controllers & ~cgroup_read_controllers(directory, "cgroup.subtree_control");
	int code = lacking ? switch_controllers(directory, '+', lacking) : 0;

	if (code < 0)
		return error_set(-ENOTSUP,
				 "Cannot enable the cgroup controllers: %s. See osaboxctl doctor.",
				 strerror(-code));
	return 0;
}

static int
make_directory(int parent, const char *name)
{
	int directory;

	if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
		return error_set(-errno, "Cannot make the cgroup %s: %m.", name);
	directory = fd_open(parent, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_BENEATH);
	return directory < 0 ? error_set(directory, "Cannot open the cgroup %s: %m.", name)
			     : directory;
}

/* A cgroup cannot hand controllers down while the caller is in it. */
static int
step_aside(int home)
{
	AUTO_CLOSE int leaf = make_directory(home, LAUNCHER_LEAF);
	int code;

	TRY(leaf);
	code = fd_write_file(leaf, "cgroup.procs", "0");
	return code < 0 ? error_set(code, "Cannot move to the cgroup " LAUNCHER_LEAF ": %m.") : 0;
}

/* Leaves the home able to take members again, unless another run has come to depend on it. */
void
cgroup_step_back(const struct cgroup_run *run)
{
	if (geteuid() == 0)
		unlinkat(run->borrowed, CGROUP_GROUP, AT_REMOVEDIR);
	if (cgroup_read_number(run->borrowed, "cgroup.stat", "nr_descendants") > 1)
		return;
	switch_controllers(run->borrowed, '-', run->controllers);
	fd_write_file(run->borrowed, "cgroup.procs", "0");
	unlinkat(run->borrowed, LAUNCHER_LEAF, AT_REMOVEDIR);
}

/* Opens a home that the caller is not in. */
static int
open_home(struct cgroup_run *run)
{
	AUTO_CLOSE int directory = -1;
	struct cgroup_home home;
	bool in_new_scope;

	TRY(cgroup_find_home(run->controllers, &home));
	in_new_scope = home.directory < 0;
	if (in_new_scope) {
		TRY(cgroup_systemd_enter_scope());
		TRY(cgroup_find_home(run->controllers, &home));
		if (home.directory < 0)
			return error_set(-ENOTSUP, "Your systemd made a scope that cannot be used. "
						   "See journalctl --user.");
	}
	directory = home.directory;
	if (!home.occupied)
		return fd_take(&directory);
	/* systemd removes the scope, with all that is in it, when the caller ends. */
	if (!in_new_scope)
		run->borrowed = fcntl(directory, F_DUPFD_CLOEXEC, 0);
	TRY(step_aside(directory));
	return fd_take(&directory);
}

static int
open_parent(struct cgroup_run *run)
{
	AUTO_CLOSE int home = open_home(run);

	TRY(home);
	TRY(hand_down(home, run->controllers));
	if (geteuid() != 0) {
		run->parent = fd_take(&home);
		return 0;
	}
	run->parent = make_directory(home, CGROUP_GROUP);
	TRY(run->parent);
	return hand_down(run->parent, run->controllers);
}

/* A limit of "none" is written too, since a user's cgroup may carry one of an earlier policy. */
static int
set_limits(int directory, unsigned controllers, const struct cgroup_limits *limits)
{
	struct cgroup_bandwidth share = cgroup_bandwidth(limits->cpus);
	bool memory = limits->memory != CGROUP_NO_LIMIT;
	int code;

	TRY(cgroup_set_number(directory, "memory.max", limits->memory));
	code = cgroup_set_number(directory, "memory.swap.max", memory ? 0 : CGROUP_NO_LIMIT);
	if (code == -ENOENT)
		code = memory ? check_swap_accounting(directory) : 0;
	TRY(code);
	if (controllers & CGROUP_BIT(CGROUP_PIDS))
		TRY(cgroup_set_number(directory, "pids.max",
				      limits->tasks > CGROUP_TASKS_MAX ? CGROUP_NO_LIMIT
								       : limits->tasks));
	if (!(controllers & CGROUP_BIT(CGROUP_CPU)))
		return 0;
	if (limits->cpus > CGROUP_CPUS_MAX)
		return cgroup_set_number(directory, "cpu.max", CGROUP_NO_LIMIT);
	code = fd_write_file(directory, "cpu.max", "%" PRIu64 " %" PRIu64, share.quota_us,
			     share.period_us);
	return code < 0 ? error_set(code, "Cannot set the cgroup's cpu.max: %m.") : 0;
}

static int
v2_remove(int parent, const char *name)
{
	char path[NAME_MAX + sizeof("/cgroup.kill")];

	if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
		return 0;
	if (errno != EBUSY)
		return -errno;
	snprintf(path, sizeof(path), "%s/cgroup.kill", name);
	fd_write_file(parent, path, "1");
	return -EBUSY;
}

static int
v2_create(struct cgroup_run *run, const struct cgroup_limits *limits)
{
	TRY(open_parent(run));
	cgroup_sweep(run->parent, v2_remove);
	TRY(cgroup_claim(run));
	TRY(cgroup_set_number(run->directory, "memory.oom.group", !limits->survives));
	return set_limits(run->directory, run->controllers, limits);
}

static int
v2_attach(struct cgroup_run *run, pid_t pid)
{
	return cgroup_set_number(run->directory, "cgroup.procs", pid);
}

static void
v2_read(struct cgroup_run *run, struct cgroup_usage *usage)
{
	*usage = (struct cgroup_usage){
		.peak_memory = cgroup_read_number(run->directory, "memory.peak", NULL),
		.cpu_ms = cgroup_read_number(run->directory, "cpu.stat", "usage_usec") / 1000,
		.out_of_memory = cgroup_read_number(run->directory, "memory.events", "oom_kill"),
		.tasks_refused = cgroup_read_number(run->directory, "pids.events", "max"),
	};
}

const struct cgroup_version cgroup_v2 = {
	.number = 2,
	.probe = v2_probe,
	.create = v2_create,
	.attach = v2_attach,
	.read = v2_read,
	.remove = v2_remove,
};

static int
open_branch(int parent, const char *name)
{
	AUTO_CLOSE int directory = make_directory(parent, name);

	TRY(directory);
	TRY(hand_down(directory, CGROUP_ALL_CONTROLLERS));
	return fd_take(&directory);
}

static int
open_group(void)
{
	const char *mount = cgroup_mounts[CGROUP_UNIFIED];
	AUTO_CLOSE int top = -1;

	if (cgroup_find_mounts() != 2)
		return error_set(-ENOTSUP, CGROUP_MOUNT " is not cgroup v2. Boot with "
							"systemd.unified_cgroup_hierarchy=1.");
	top = fd_open(AT_FDCWD, mount, O_PATH | O_DIRECTORY, 0, 0);
	if (faccessat(top, "cgroup.procs", W_OK, AT_EACCESS) < 0)
		return error_set(-ENOTSUP, "%s is not writable. Mount it so.", mount);
	TRY(hand_down(top, CGROUP_ALL_CONTROLLERS));
	return open_branch(top, CGROUP_GROUP);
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
	return make_directory(connection, "builder");
}

/*
 * The helper's tree. It lies outside the helper's own cgroup and so outlives it.
 *
 *   osabox/user-UID/          root's: the ceilings
 *     conn-N/                 the user's, and used again by the next connection with that number
 *       builder/              made anew for each connection
 *       osabox-run-PID-TAG/   made by the builder
 */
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
	TRY(set_limits(user, CGROUP_ALL_CONTROLLERS, ceilings));
	TRY(cgroup_set_number(user, "cgroup.max.descendants", DESCENDANTS_MAX));
	snprintf(name, sizeof(name), "conn-%u", number);
	connection = open_branch(user, name);
	/* The user has a say in this one, and must not be able to make the host look unfit. */
	TRY(connection == -ENOTSUP ? -EIO : connection);
	/* Enough to make cgroups below it and start processes there. Its limits stay root's. */
	if (fchown(connection, uid, -1) < 0 || fchownat(connection, "cgroup.procs", uid, -1, 0) < 0)
		return error_set(-errno, "Cannot delegate the cgroup: %m.");
	return open_new_leaf(connection);
}
