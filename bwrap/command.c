/*
 * The command, and the reaper above it. The command could trace that reaper, so
 * the caller's filters bind both. It therefore makes no calls but wait4(), write() and exit.
 */
#include "bwrap/command.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/capability.h"
#include "bwrap/descriptors.h"

struct command {
	struct setup *setup;
	const char *program;
	struct {
		struct sock_fprog *items;
		size_t count;
	} filters;
	struct descriptors kept; /* by the reaper */
};

static int
read_filter(struct command *command, int number)
{
	AUTO_BUFFER struct buffer code = { .limit = BPF_MAXINSNS * sizeof(struct sock_filter) };
	struct arena *arena = &command->setup->command.arena;
	int fd = bwrap_use_fd(number), status = fd < 0 ? fd : buffer_read_all(&code, fd);
	size_t length = buffer_length(&code);

	if (status < 0)
		return error_set(status, "Can't read seccomp data: %m");
	if (length % sizeof(struct sock_filter) != 0)
		return error_set(-EINVAL, "Invalid seccomp data, must be multiple of 8");
	*ARENA_APPEND(arena, command->filters) = (struct sock_fprog){
		length / sizeof(struct sock_filter),
		memcpy(arena_alloc(arena, length), buffer_bytes(&code), length),
	};
	return 0;
}

static int
load_filters(const struct command *command)
{
	FOR_EACH_IN(filter, command->filters)
		if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) < 0)
			return error_set(-errno,
					 "Unable to set up system call filtering as requested: %m");
	return 0;
}

static int
take_lock(struct command *command, const char *path)
{
	int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return error_set(-errno, "Unable to open lock file %s: %m", path);
	if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK }) < 0)
		return error_set(-errno, "Unable to lock file %s: %m", path);
	*ARENA_APPEND(&command->setup->command.arena, command->kept) = fd;
	return 0;
}

static int
prepare(struct command *command)
{
	const struct bwrap_plan *plan = bwrap_plan_of(command->setup);
	struct strings *argv = &command->setup->command.argv;

	if (argv->count == 0)
		return error_set(-EINVAL, "the plan has no command");
	command->program = argv->items[0];
	if (plan->argv0)
		argv->items[0] = (char *)plan->argv0;
	FOR_EACH_IN(number, plan->filters)
		TRY(read_filter(command, *number));
	FOR_EACH_IN(path, plan->lock_files)
		TRY(take_lock(command, *path));
	/* The supervisor may have died since it sent the command. */
	if (poll(&(struct pollfd){ .fd = command->setup->channel }, 1, 0) > 0 &&
	    bwrap_has(command->setup, BWRAP_DIE_WITH_PARENT))
		_exit(EXIT_REFUSED);
	return 0;
}

/* Returns only if it fails. */
static int
execute(const struct command *command)
{
	if (bwrap_has(command->setup, BWRAP_DIE_WITH_PARENT))
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	inherited_apply(&command->setup->inherited, !command->setup->inherits_limits);
	environ = command->setup->command.environment.items;
	TRY(load_filters(command));
	execvp(command->program, command->setup->command.argv.items);
	return error_set(-errno, "execvp %s: %m", command->program);
}

static pid_t
start(const struct command *command)
{
	static volatile int failure;
	/* NOLINTBEGIN(clang-analyzer-*fork): we have one thread and no handlers to disturb. */
	pid_t child = vfork();

	if (child == 0) {
		failure = execute(command);
		_exit(EXIT_REFUSED);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	return child < 0 ? error_set(-errno, "Can't fork for pid 1: %m") : failure ?: child;
}

/* The supervisor learns the command's status at once. What the command left behind lives on. */
static void
reap(struct command *command)
{
	struct buffer report = { .limit = ERROR_TEXT_MAX };
	struct report_fields fields = { 0 };
	struct arena *arena = &command->setup->command.arena;
	int channel = command->setup->channel;
	pid_t child;

	*ARENA_APPEND(arena, command->kept) = channel;
	*ARENA_APPEND(arena, command->kept) = bwrap_plan_of(command->setup)->fds[BWRAP_FD_SYNC];
	bwrap_close_used(command->setup); /* or the command could find them in our /proc */
	child = start(command);
	if (child < 0)
		return;
	fd_close_others(command->kept.items, command->kept.count);
	buffer_add(&report, "", 1); /* its memory, while we may still ask for some */
	buffer_drop(&report, 1);
	if (capability_keep(0, false) < 0 || load_filters(command) < 0) {
		kill(child, SIGKILL);
		return;
	}
	for (pid_t pid; (pid = waitpid(-1, &fields.ending.status, 0)) > 0 || errno == EINTR;)
		if (pid == child &&
		    channel_encode(&launcher_reports, REPORT_ENDED, &fields, &report) == 0)
			fd_write_all(channel, buffer_bytes(&report), buffer_length(&report));
	_exit(0);
}

static bool
needs_reaper(const struct setup *setup)
{
	const struct bwrap_plan *plan = bwrap_plan_of(setup);

	return !bwrap_has(setup, BWRAP_AS_PID_1) &&
	       (bwrap_unshares(setup, CLONE_NEWPID) || plan->lock_files.count > 0 ||
		plan->fds[BWRAP_FD_SYNC] >= 0);
}

void
bwrap_run_command(struct setup *setup)
{
	struct command command = { .setup = setup };

	if (prepare(&command) < 0)
		return;
	if (needs_reaper(setup))
		reap(&command);
	else
		execute(&command);
}
