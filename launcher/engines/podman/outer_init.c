/*
 * The outer init is pid 1 of a pid namespace and has mounts of its own, so no process or file of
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
#include "base/program.h"
#include "launcher/engines/podman/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"
#include "launcher/mounts/mount.h"
#include "launcher/restriction.h"

static int
arrange_descriptors(const struct podman_outer *outer)
{
	int fds[] = { -1, -1, outer->log, [INIT_CHANNEL] = outer->channel };

	if (fd_arrange(fds, NULL, COUNT_OF(fds)) < 0 || close_range(COUNT_OF(fds), ~0U, 0) < 0)
		return error_set(-errno, "cannot arrange podman's descriptors: %m.");
	return 0;
}

/* If the supervisor has died already, init finds the channel closed, and all ends with init. */
static int
leave_caller(void)
{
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
		return restriction_explain(-errno, "mount podman's /run");
	if (mount("proc", "/proc", "proc", flags | MS_NOEXEC, NULL) < 0)
		return error_set(-errno, "cannot mount podman's /proc: %m.%s",
				 errno == EPERM ? MOUNT_COVERED_PROC : "");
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
fill_home(const struct podman_outer *outer, int program)
{
	AUTO_CLOSE int copy = mount_copy(program, MOUNT_ATTR_RDONLY);

	TRY(copy);
	if (chdir(PODMAN_HOME) < 0 || mkdir(PODMAN_ROOT, 0755) < 0 || mkdir(PODMAN_EMPTY, 0755) < 0)
		return -errno;
	for (const struct podman_file *file = podman_files; file->path; file++)
		TRY(write_file(file->path, file->text));
	if (outer->profile)
		TRY(write_file(PODMAN_PROFILE, outer->profile));
	TRY(write_file(PODMAN_ROOT PODMAN_INIT, ""));
	return mount_attach(copy, AT_FDCWD, PODMAN_ROOT PODMAN_INIT);
}

static int
make_home(const struct podman_outer *outer)
{
	AUTO_CLOSE int program = fd_open(AT_FDCWD, outer->init, O_PATH, 0, 0);
	int status;

	if (program < 0)
		return error_set(program, "cannot open %s: %m. Install Osabox again.", outer->init);
	TRY(mount_home());
	status = fill_home(outer, program);
	return status < 0 ? error_set(status, "cannot write podman's files: %m.") : 0;
}

/* podman leaves once the container runs. conmon, which is ours from then on, stays as long. */
static int
run_podman(const struct podman_command *command)
{
	pid_t ended, podman = program_start(&(struct program){
			     (const char **)command->argv.items, command->environment.items,
			     .fds = { -1, -1, STDERR_FILENO, INIT_CHANNEL }, .extra_fds = 1 });
	int status;

	if (podman < 0)
		return error_set(podman, "cannot start %s: %m.", command->argv.items[0]);
	close(INIT_CHANNEL);
	while ((ended = wait(&status)) > 0 || errno == EINTR)
		if (ended == podman && status != 0)
			return PODMAN_FAILED;
	return 0;
}

static int
run(const struct podman_outer *outer, struct setup *setup)
{
	TRY(arrange_descriptors(outer));
	TRY(leave_caller());
	TRY(namespaces_map_ids(setup));
	/* The container's starts as a copy, and would show the host's domain name. */
	TRY(namespaces_enter_ipc_and_uts(setup));
	TRY(make_home(outer));
	return run_podman(&outer->command);
}

static _Noreturn void
outer_main(struct setup *setup)
{
	int status = run(setup->engine_data, setup);

	if (status < 0)
		dprintf(STDERR_FILENO, "%s", error_text());
	_exit(abs(status));
}

int
podman_start_outer(const struct podman_outer *outer, struct spawned *spawned)
{
	const struct sandbox_plan isolated = { .engine = PLAN_ENGINE_PODMAN };
	struct setup setup = { &isolated, .engine_data = outer, .within = geteuid() == 0,
			       .host_uid = geteuid(), .host_gid = getegid() };

	return engine_clone(&setup, FIRST_NAMESPACES, NULL, outer_main, spawned);
}
