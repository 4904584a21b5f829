/* What osabox-init does in gVisor. It starts as root there, with a few capabilities. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"

#define PIDS "/sys"
#define GROUP PIDS "/command"

static int group_tasks = -1, writable_proc = -1;

/* On a read-only mount gVisor's devices cannot be written, so /dev gets another owner instead. */
static int
close_dev(UNUSED struct setup *setup)
{
	unlink("/dev/fuse");
	unlink("/dev/net/tun");
	rmdir("/dev/net");
	return chown("/dev", 1, 1) < 0 ? error_set(-errno, "cannot close gVisor's /dev: %m.") : 0;
}

/* With gVisor's pids controller. The empty /sys then covers it again. */
static int
make_task_limit(struct setup *setup)
{
	uint64_t tasks = setup->held[LIMIT_TASKS];
	int status = 0;

	if (tasks == LIMIT_NONE)
		return 0;
	if (mount("none", PIDS, "cgroup", 0, "pids") < 0 || mkdir(GROUP, 0700) < 0)
		status = -errno;
	if (status == 0) {
		AUTO_CLOSE int limit = open(GROUP "/pids.max", O_WRONLY | O_CLOEXEC);

		group_tasks = open(GROUP "/tasks", O_WRONLY | O_CLOEXEC);
		if (limit < 0 || group_tasks < 0 || dprintf(limit, "%" PRIu64, tasks + 1) < 0 ||
		    mount("none", PIDS, "tmpfs", MS_RDONLY, "mode=555") < 0)
			status = -errno;
	}
	return status < 0 ? error_set(status, "cannot limit the tasks in gVisor: %m.") : 0;
}

/*
 * This thread alone: the relay's are not the command's. A gVisor that mounts every controller asks
 * the pids controller about some forks only. It does keep RLIMIT_NPROC, which counts the relay too.
 */
static int
enter_task_limit(struct setup *setup)
{
	rlim_t most = setup->held[LIMIT_TASKS] + 1 + (setup->plan->listen ? RELAY_THREADS_MAX : 0);

	if (group_tasks >= 0 && (dprintf(group_tasks, "%d", getpid()) < 0 ||
				 setrlimit(RLIMIT_NPROC, &(struct rlimit){ most, most }) < 0))
		return error_set(-errno, "cannot limit the tasks in gVisor: %m.");
	fd_close(&group_tasks);
	return 0;
}

/* Its files are root's, and so the command's. Init keeps the old mount until it has its ids. */
static int
close_proc(UNUSED struct setup *setup)
{
	writable_proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (writable_proc < 0 || mount("none", "/proc", "proc", MS_RDONLY | MS_NOEXEC, NULL) < 0)
		return error_set(-errno, "cannot make gVisor's /proc read-only: %m.");
	return 0;
}

/*
 * The caller's files are root's here. A user namespace gives both the plan's ids. As on Linux,
 * mapping root takes CAP_SETFCAP, which the bundle grants, and setgroups() must be given up before
 * a group is mapped. gVisor before 20260520 has neither that rule nor its file.
 */
static int
take_ids(struct setup *setup)
{
	AUTO_CLOSE int proc = fd_take(&writable_proc);
	int status = unshare(CLONE_NEWUSER) < 0 ? -errno : 0;

	status = status ?: fd_write_file(proc, "self/setgroups", "deny");
	if (status == -ENOENT)
		status = 0;
	status = status ?: fd_write_file(proc, "self/uid_map", "%u 0 1\n", setup->uid);
	status = status ?: fd_write_file(proc, "self/gid_map", "%u 0 1\n", setup->gid);
	return status < 0 ? error_set(status, "cannot map the user's ids in gVisor: %m.") : 0;
}

static int
keep_terminal(struct setup *setup)
{
	if (isatty(STDIN_FILENO))
		setup->terminal = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STREAM_COUNT);
	return 0;
}

static uint32_t
find_full_scratch(void)
{
	AUTO_CLOSE int tmp = open("/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int shm = open("/dev/shm", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd_is_full(tmp) || fd_is_full(shm) ? LIMIT_BIT(LIMIT_TMP_SIZE) : 0;
}

/* The supervisor's watch cannot see into gVisor's own file systems. */
static int
watch_scratch(struct setup *setup)
{
	setup->find_reached = find_full_scratch;
	return 0;
}

const struct stage gvisor_stages[] = {
	{ keep_terminal },
	{ streams_close_inherited },
	{ close_dev },
	{ close_proc },
	{ make_task_limit },
	{ watch_scratch },
	{ relay_listen },
	{ take_ids },
	{ privileges_forget_caller },
	{ privileges_drop },
	{ privileges_load_filter },
	{ relay_start },
	{ enter_task_limit },
	{ init_report_ready },

	{ init_await_command },
	{ streams_take },
	{ init_change_directory },
	{ init_report_started },
	{ 0 },
};
