/*
 * The keeper is pid 1 of a pid namespace and has mounts of its own, so no process or file of
 * podman's can outlive the run. Unless the caller is root, it is also root of a user namespace that
 * holds the caller's id alone, so podman needs no subordinate ids.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/inner.h"
#include "launcher/native/mounts.h"
#include "launcher/native/root.h"
#include "launcher/native/stages.h"
#include "launcher/podman/parts.h"

/* Goes by way of spare numbers, since either descriptor may sit in the other's place. */
static int
arrange_descriptors(const struct podman_keeper *keeper)
{
	int channel = fcntl(keeper->channel, F_DUPFD, INNER_CHANNEL + 1);
	int log = fcntl(keeper->log, F_DUPFD, INNER_CHANNEL + 1);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (dup2(log, STDERR_FILENO) < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || dup2(channel, INNER_CHANNEL) < 0 ||
	    close_range(INNER_CHANNEL + 1, ~0U, 0) < 0)
		return error_set(-errno, "cannot arrange podman's descriptors: %m.");
	return 0;
}

/* If the supervisor has died already, init finds the channel closed, and all ends with init. */
static int
leave_caller(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGCHLD, SIG_DFL);
	umask(022);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || setsid() < 0)
		return error_set(-errno, "cannot start a session for podman: %m.");
	return 0;
}

/* Covering /run also hides systemd, to which podman would give pids that mean others outside. */
static int
mount_home(void)
{
	const unsigned long flags = MS_NOSUID | MS_NODEV;

	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("tmpfs", PODMAN_HOME, "tmpfs", flags, "mode=700") < 0)
		return namespaces_refused(-errno, "mount podman's /run");
	if (mount("proc", "/proc", "proc", flags | MS_NOEXEC, NULL) < 0)
		return error_set(-errno, "cannot mount podman's /proc: %m.%s",
				 errno == EPERM ? ROOT_COVERED_PROC : "");
	return 0;
}

static int
write_file(const char *path, const char *text)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0644, 0);

	TRY(fd);
	return fd_write_all(fd, text, strlen(text));
}

static int
fill_home(const struct podman_keeper *keeper, int program)
{
	AUTO_CLOSE int copy = mounts_copy(program, MOUNT_ATTR_RDONLY);

	TRY(copy);
	if (chdir(PODMAN_HOME) < 0 || mkdir(PODMAN_ROOT, 0755) < 0 || mkdir(PODMAN_EMPTY, 0755) < 0)
		return -errno;
	for (const struct podman_file *file = podman_files; file->path; file++)
		TRY(write_file(file->path, file->text));
	if (keeper->profile)
		TRY(write_file(PODMAN_PROFILE, keeper->profile));
	TRY(write_file(PODMAN_ROOT PODMAN_INIT, ""));
	if (move_mount(copy, "", AT_FDCWD, PODMAN_ROOT PODMAN_INIT, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -errno;
	return 0;
}

static int
make_home(const struct podman_keeper *keeper)
{
	AUTO_CLOSE int program = fd_open(AT_FDCWD, keeper->init, O_PATH, 0, 0);
	int status;

	if (program < 0)
		return error_set(program, "cannot open %s: %m. Install Osabox again.",
				 keeper->init);
	TRY(mount_home());
	status = fill_home(keeper, program);
	return status < 0 ? error_set(status, "cannot write podman's files: %m.") : 0;
}

/* podman leaves once the container runs. conmon, which is ours from then on, stays as long. */
static int
run_podman(const struct podman_command *command)
{
	pid_t podman = fork(), ended;
	int status;

	if (podman < 0)
		return error_set(-errno, "cannot start podman: %m.");
	if (podman == 0) {
		execve(command->argv.items[0], command->argv.items, command->environment.items);
		dprintf(STDERR_FILENO, "%s: %m", command->argv.items[0]);
		_exit(EXIT_FAILURE);
	}
	close(INNER_CHANNEL);
	while ((ended = wait(&status)) > 0 || errno == EINTR)
		if (ended == podman && status != 0)
			return PODMAN_FAILED;
	return 0;
}

static int
keep(const struct podman_keeper *keeper, struct setup *setup)
{
	TRY(arrange_descriptors(keeper));
	TRY(leave_caller());
	TRY(namespaces_map_ids(setup));
	/* The container's starts as a copy, and would show the host's domain name. */
	TRY(namespaces_enter_ipc_and_uts(setup));
	TRY(make_home(keeper));
	return run_podman(&keeper->command);
}

pid_t
podman_keeper_start(const struct podman_keeper *keeper, int *pidfd)
{
	const struct plan isolated = { .engine = PLAN_ENGINE_PODMAN };
	struct setup setup = { .plan = &isolated,
			       .within = geteuid() == 0,
			       .uid = 0,
			       .gid = 0,
			       .host_uid = geteuid(),
			       .host_gid = getegid() };
	bool in_cgroup;
	pid_t pid = namespaces_clone(&setup, -1, pidfd, &in_cgroup);
	int status;

	if (pid != 0)
		return pid;
	status = keep(keeper, &setup);
	if (status < 0)
		dprintf(STDERR_FILENO, "%s", error_text());
	_exit(abs(status));
}
