/*
 * cgroup v1 has a hierarchy for each controller. libcgroup finds them, and makes, fills and
 * removes a run's cgroup in all of them. The lock is held on the one in the memory hierarchy.
 */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#define DELETE_EMPTY_ONLY 4 /* else members are moved up, out of their limits */
#define KEEP_OWNER 1

/* The part of libcgroup that is used here, which is the same in each of its versions. */
struct group;
struct controller;

static struct {
	int (*init)(void);
	int (*mount_point)(const char *controller, char **path);
	struct group *(*new)(const char *name);
	struct controller *(*add_controller)(struct group *group, const char *name);
	int (*add_value)(struct controller *controller, const char *name, uint64_t value);
	int (*create)(struct group *group, int ignore_ownership);
	int (*attach)(struct group *group, pid_t pid);
	int (*delete)(struct group *group, int flags);
	void (*free)(struct group **group);
	const char *(*strerror)(int code);
} libcgroup;

static const char *const library_files[] = {
	"libcgroup.so.3",
	"libcgroup.so.2",
	"libcgroup.so.1",
	NULL,
};
static const struct cgroup_symbol library_symbols[] = {
	{ "cgroup_init", &libcgroup.init },
	{ "cgroup_get_subsys_mount_point", &libcgroup.mount_point },
	{ "cgroup_new_cgroup", &libcgroup.new },
	{ "cgroup_add_controller", &libcgroup.add_controller },
	{ "cgroup_add_value_uint64", &libcgroup.add_value },
	{ "cgroup_create_cgroup", &libcgroup.create },
	{ "cgroup_attach_task_pid", &libcgroup.attach },
	{ "cgroup_delete_cgroup_ext", &libcgroup.delete },
	{ "cgroup_free", &libcgroup.free },
	{ "cgroup_strerror", &libcgroup.strerror },
	{ NULL, NULL },
};

/* The hierarchy with the lock is the last to lose a cgroup. */
static const char *const hierarchies[] = { "pids", "cpu", "cpuacct", "memory" };

struct setting {
	const char *hierarchy, *file;
	uint64_t value;
	bool wanted;
};

static void
group_free(struct group **group)
{
	if (*group)
		libcgroup.free(group);
}

#define AUTO_GROUP __attribute__((cleanup(group_free)))

/* Opens the admin's group in one hierarchy, or with a `name` the cgroup below it. */
static int
open_group(const char *hierarchy, const char *name)
{
	AUTO_FREE char *mount = NULL;
	char path[PATH_MAX];

	if (libcgroup.mount_point(hierarchy, &mount) != 0)
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/" CGROUP_GROUP "/%s", mount, name);
	return fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
}

static bool
is_offered(const char *hierarchy)
{
	AUTO_CLOSE int group = open_group(hierarchy, "");

	return group >= 0 && faccessat(group, ".", W_OK, AT_EACCESS) == 0 &&
	       faccessat(group, "tasks", W_OK, AT_EACCESS) == 0;
}

static uint64_t
read_number(const char *hierarchy, const char *name, const char *file, const char *key)
{
	AUTO_CLOSE int directory = open_group(hierarchy, name);

	return directory < 0 ? 0 : cgroup_read_number(directory, file, key);
}

static int
check_offer(unsigned controllers)
{
	int code;

	if (access(CGROUP_MOUNT "/memory/" CGROUP_GROUP, F_OK) < 0)
		return error_set(-ENOTSUP, "This host has no cgroup v2, and no v1 group "
					   "named " CGROUP_GROUP ". See osaboxctl doctor.");
	if (!cgroup_load_library(library_files, library_symbols))
		return error_set(-ENOTSUP, "libcgroup is missing. Install libcgroup2.");
	code = libcgroup.init();
	if (code != 0)
		return error_set(-ENOTSUP, "libcgroup cannot start: %s. See osaboxctl doctor.",
				 libcgroup.strerror(code));
	for (int i = 0; i < CGROUP_CONTROLLER_COUNT; i++) {
		const char *name = cgroup_controller_names[i];

		if ((controllers & CGROUP_BIT(i)) && !is_offered(name))
			return error_set(
				-ENOTSUP,
				"The %s controller is not delegated to you. Have root make "
				"and chown -R " CGROUP_MOUNT "/%s/" CGROUP_GROUP ".",
				name, name);
	}
	return 0;
}

static int
v1_probe(void)
{
	return check_offer(CGROUP_ALL_CONTROLLERS);
}

/* libcgroup's picture of a run's cgroup: in every hierarchy on offer, with these settings. */
static struct group *
describe(const char *name, const struct setting *settings, size_t count)
{
	char path[sizeof(CGROUP_GROUP "/") + NAME_MAX];
	struct group *group;

	snprintf(path, sizeof(path), CGROUP_GROUP "/%s", name);
	group = must(libcgroup.new(path));
	FOR_EACH(hierarchy, hierarchies) {
		struct controller *controller;
		bool needed = false;

		for (size_t i = 0; i < count; i++)
			needed |= settings[i].wanted && same(settings[i].hierarchy, *hierarchy);
		if (!needed && !is_offered(*hierarchy))
			continue;
		controller = must(libcgroup.add_controller(group, *hierarchy));
		for (size_t i = 0; i < count; i++)
			if (settings[i].wanted && same(settings[i].hierarchy, *hierarchy) &&
			    libcgroup.add_value(controller, settings[i].file, settings[i].value) !=
				    0)
				must(NULL); /* with names as short as these, only memory can lack */
	}
	return group;
}

static int
check_library(int code, const char *action, const char *name)
{
	if (code != 0)
		return error_set(-EIO, "Cannot %s the cgroup " CGROUP_GROUP "/%s: %s.", action,
				 name, libcgroup.strerror(code));
	return 0;
}

/* v1 refuses a share above the parent's, where v2 lets the lower one bind. */
static bool
parent_binds_first(struct cgroup_bandwidth share)
{
	int64_t quota = (int64_t)read_number("cpu", "", "cpu.cfs_quota_us", NULL);
	uint64_t period = read_number("cpu", "", "cpu.cfs_period_us", NULL);

	return quota > 0 && period > 0 &&
	       (double)quota / (double)period <= (double)share.quota_us / (double)share.period_us;
}

static int
make_with_limits(const struct cgroup_run *run, const struct cgroup_limits *limits)
{
	struct cgroup_bandwidth share = cgroup_bandwidth(limits->cpus);
	bool memory = limits->memory != CGROUP_NO_LIMIT;
	bool swap = faccessat(run->directory, "memory.memsw.limit_in_bytes", F_OK, 0) == 0;
	bool cpu = (run->controllers & CGROUP_BIT(CGROUP_CPU)) && !parent_binds_first(share);
	const struct setting settings[] = {
		{ "memory", "memory.limit_in_bytes", limits->memory, memory },
		{ "memory", "memory.memsw.limit_in_bytes", limits->memory, memory && swap },
		{ "memory", "memory.swappiness", 0, memory },
		{ "pids", "pids.max", limits->tasks, run->controllers & CGROUP_BIT(CGROUP_PIDS) },
		{ "cpu", "cpu.cfs_period_us", share.period_us, cpu },
		{ "cpu", "cpu.cfs_quota_us", share.quota_us, cpu },
	};
	AUTO_GROUP struct group *group = describe(run->name, settings, COUNT_OF(settings));

	return check_library(libcgroup.create(group, KEEP_OWNER), "make", run->name);
}

static int
set_alarm(struct cgroup_run *run)
{
	AUTO_CLOSE int control = fd_open(run->directory, "memory.oom_control", O_RDONLY, 0, 0);

	TRY(control);
	run->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (run->alarm < 0)
		return -errno;
	return fd_write_file(run->directory, "cgroup.event_control", "%d %d", run->alarm, control);
}

static int
v1_remove(int parent, const char *name)
{
	AUTO_GROUP struct group *group = describe(name, NULL, 0);

	libcgroup.delete(group, DELETE_EMPTY_ONLY);
	return faccessat(parent, name, F_OK, 0) == 0 ? -EBUSY : 0;
}

static int
v1_create(struct cgroup_run *run, const struct cgroup_limits *limits)
{
	int code;

	TRY(check_offer(run->controllers));
	run->parent = open_group("memory", "");
	if (run->parent < 0)
		return error_set(run->parent, "Cannot open the cgroup " CGROUP_GROUP ": %m.");
	cgroup_sweep(run->parent, v1_remove);
	TRY(cgroup_claim(run));
	TRY(make_with_limits(run, limits));
	code = set_alarm(run);
	return code < 0 ? error_set(code, "Cannot watch the cgroup's memory: %m.") : 0;
}

static int
v1_attach(struct cgroup_run *run, pid_t pid)
{
	AUTO_GROUP struct group *group = describe(run->name, NULL, 0);

	return check_library(libcgroup.attach(group, pid), "join", run->name);
}

static void
v1_read(struct cgroup_run *run, struct cgroup_usage *usage)
{
	/* The alarm comes before the kernel's kill, which the caller's own may forestall. */
	struct pollfd alarm = { .fd = run->alarm, .events = POLLIN };

	*usage = (struct cgroup_usage){
		.peak_memory =
			cgroup_read_number(run->directory, "memory.max_usage_in_bytes", NULL),
		.cpu_ms = read_number("cpuacct", run->name, "cpuacct.usage", NULL) / 1000000,
		.out_of_memory =
			poll(&alarm, 1, 0) > 0 ||
			cgroup_read_number(run->directory, "memory.oom_control", "oom_kill") > 0,
		.tasks_refused = read_number("pids", run->name, "pids.events", "max") > 0,
	};
}

static void
v1_destroy(struct cgroup_run *run)
{
	cgroup_release(run, v1_remove);
}

const struct cgroup_version cgroup_v1 = {
	.number = 1,
	.probe = v1_probe,
	.create = v1_create,
	.attach = v1_attach,
	.read = v1_read,
	.destroy = v1_destroy,
};
