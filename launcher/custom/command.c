/*
 * The command of a custom plan, and the reaper above it. The command could trace that reaper, so
 * the caller's filters bind both. It therefore makes no calls but wait4(), write() and exit.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "launcher/custom/custom.h"
#include "launcher/native/stages.h"

struct command {
	struct setup *setup;
	struct plan plan; /* a copy, with PWD and the first argument as the command gets them */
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
	struct arena *arena = &command->plan.arena;
	int fd = custom_use_fd(number), status = fd < 0 ? fd : buffer_read_all(&code, fd);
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
	*ARENA_APPEND(&command->plan.arena, command->kept) = fd;
	return 0;
}

static int
prepare(struct command *command)
{
	struct plan *plan = &command->plan;

	if (plan->argv.count == 0)
		return error_set(-EINVAL, "the plan has no command");
	command->program = plan->argv.items[0];
	if (plan->custom->argv0)
		plan->argv.items[0] = arena_copy(&plan->arena, plan->custom->argv0);
	plan_set_variable(plan, "PWD", command->setup->directory);
	FOR_EACH_IN(number, plan->custom->filters)
		TRY(read_filter(command, *number));
	FOR_EACH_IN(path, plan->custom->lock_files)
		TRY(take_lock(command, *path));
	/* Its word to begin may be older than its death. */
	if (poll(&(struct pollfd){ .fd = command->setup->channel }, 1, 0) > 0 &&
	    custom_has(command->setup, CUSTOM_DIE_WITH_PARENT))
		_exit(EXIT_REFUSED);
	return 0;
}

/* Returns only if it fails. */
static int
execute(const struct command *command)
{
	if (custom_has(command->setup, CUSTOM_DIE_WITH_PARENT))
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	heritage_apply(&command->setup->heritage, !command->setup->inherits_limits);
	environ = command->plan.environment.items;
	TRY(load_filters(command));
	execvp(command->program, command->plan.argv.items);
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
	struct notice ending = { .kind = NOTICE_EXITED };
	struct arena *arena = &command->plan.arena;
	int channel = command->setup->channel;
	pid_t child;

	*ARENA_APPEND(arena, command->kept) = channel;
	*ARENA_APPEND(arena, command->kept) = command->plan.custom->fds[CUSTOM_FD_SYNC];
	custom_close_used(command->setup); /* or the command could find them in our /proc */
	child = start(command);
	if (child < 0)
		return;
	fd_close_others(command->kept.items, command->kept.count);
	if (privileges_keep(0, false) < 0 || load_filters(command) < 0) {
		kill(child, SIGKILL);
		return;
	}
	for (pid_t pid; (pid = waitpid(-1, &ending.value, 0)) > 0 || errno == EINTR;)
		if (pid == child)
			fd_write_all(channel, &ending, offsetof(struct notice, text));
	_exit(0);
}

static bool
needs_reaper(const struct setup *setup)
{
	const struct plan_custom *custom = setup->plan->custom;

	return !custom_has(setup, CUSTOM_AS_PID_1) &&
	       (custom_unshares(setup, CLONE_NEWPID) || custom->lock_files.count > 0 ||
		custom->fds[CUSTOM_FD_SYNC] >= 0);
}

void
custom_run_command(struct setup *setup)
{
	struct command command = { .setup = setup, .plan = *setup->plan };

	if (prepare(&command) < 0)
		return;
	if (needs_reaper(setup))
		reap(&command);
	else
		execute(&command);
}
