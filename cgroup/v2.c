#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define LAUNCHER_LEAF "osabox-launcher"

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
v2_probe(void)
{
	struct cgroup_home home;
	int code;

	TRY(cgroup_find_home(CGROUP_ALL_CONTROLLERS, &home));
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

int
cgroup_hand_down(int directory, unsigned controllers)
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

int
cgroup_make_directory(int parent, const char *name)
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
	AUTO_CLOSE int leaf = cgroup_make_directory(home, LAUNCHER_LEAF);
	int code;

	TRY(leaf);
	code = fd_write_file(leaf, "cgroup.procs", "0");
	return code < 0 ? error_set(code, "Cannot move to the cgroup " LAUNCHER_LEAF ": %m.") : 0;
}

/* Leaves the home able to take members again, unless another run has come to depend on it. */
static void
step_back(const struct cgroup_run *run)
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
	TRY(cgroup_hand_down(home, run->controllers));
	if (geteuid() != 0) {
		run->parent = fd_take(&home);
		return 0;
	}
	run->parent = cgroup_make_directory(home, CGROUP_GROUP);
	TRY(run->parent);
	return cgroup_hand_down(run->parent, run->controllers);
}

static int
check_set(int code, const char *file)
{
	return code < 0 ? error_set(code, "Cannot set the cgroup's %s: %m.", file) : 0;
}

int
cgroup_set_number(int directory, const char *file, uint64_t value)
{
	return check_set(fd_write_file(directory, file, "%" PRIu64, value), file);
}

int
cgroup_limit_memory(int directory, uint64_t bytes)
{
	int code;

	TRY(cgroup_set_number(directory, "memory.max", bytes));
	code = cgroup_set_number(directory, "memory.swap.max", 0);
	return code == -ENOENT ? check_swap_accounting(directory) : code;
}

int
cgroup_limit_cpus(int directory, uint64_t thousandths)
{
	struct cgroup_bandwidth share = cgroup_bandwidth(thousandths);

	return check_set(fd_write_file(directory, "cpu.max", "%" PRIu64 " %" PRIu64, share.quota_us,
				       share.period_us),
			 "cpu.max");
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
	TRY(cgroup_set_number(run->directory, "memory.oom.group", 1));
	if (limits->memory != CGROUP_NO_LIMIT)
		TRY(cgroup_limit_memory(run->directory, limits->memory));
	if (run->controllers & CGROUP_BIT(CGROUP_PIDS))
		TRY(cgroup_set_number(run->directory, "pids.max", limits->tasks));
	if (run->controllers & CGROUP_BIT(CGROUP_CPU))
		TRY(cgroup_limit_cpus(run->directory, limits->cpus));
	return 0;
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
		.out_of_memory =
			cgroup_read_number(run->directory, "memory.events", "oom_kill") > 0,
		.tasks_refused = cgroup_read_number(run->directory, "pids.events", "max") > 0,
	};
}

static void
v2_destroy(struct cgroup_run *run)
{
	cgroup_release(run, v2_remove);
	if (run->borrowed >= 0)
		step_back(run);
}

const struct cgroup_version cgroup_v2 = {
	.number = 2,
	.probe = v2_probe,
	.create = v2_create,
	.attach = v2_attach,
	.read = v2_read,
	.destroy = v2_destroy,
};
