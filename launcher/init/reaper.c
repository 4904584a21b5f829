#include "launcher/init/reaper.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "launcher/init/broker.h"
#include "launcher/init/exec_error.h"

struct reaper {
	struct setup *setup;
	pid_t command;
	int status;   /* its wait status, once `command` is 0 */
	int listener; /* the broker's, or negative */
};

/* In the child of vfork(). It returns only if exec fails. */
static void
become_command(const struct setup *setup)
{
	setpgid(0, 0);
	if (setup->terminal >= 0)
		tcsetpgrp(setup->terminal, getpid());
	inherited_apply(&setup->inherited, !setup->inherits_limits);
	execvp(setup->command.argv.items[0], setup->command.argv.items);
}

/* Returns 0, or the exit status of a command that could not be started. */
static int
start_command(struct reaper *reaper)
{
	static char *no_variables[] = { NULL };
	static volatile int filter_status, exec_error;
	const struct command_plan *plan = &reaper->setup->command;
	AUTO_CLOSE int ours = -1, theirs = -1;
	pid_t child;

	if (reaper->setup->has_filter && channel_pair(&ours, &theirs) < 0) {
		error_record(-errno, "cannot make a socket for the command's filter: %m.");
		return EXIT_REFUSED;
	}
	environ = plan->environment.items ?: no_variables;
	/* NOLINTBEGIN(clang-analyzer-*fork): we have one thread and no handlers to disturb. */
	child = vfork();
	if (child == 0) {
		filter_status = reaper->setup->has_filter ? broker_attach(theirs) : 0;
		if (filter_status == 0)
			become_command(reaper->setup);
		exec_error = errno;
		_exit(EXIT_REFUSED);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	if (child < 0) {
		error_record(-errno, "cannot start %s: %m.", plan->argv.items[0]);
		return EXIT_REFUSED;
	}
	if (filter_status < 0) {
		waitpid(child, NULL, 0);
		error_record(filter_status, "cannot load the command's system call filter: %m.");
		return EXIT_REFUSED;
	}
	if (exec_error) {
		waitpid(child, NULL, 0);
		return exec_error_explain(plan->argv.items[0], -exec_error);
	}
	reaper->command = child;
	reaper->listener = channel_receive_fd(ours);
	return 0;
}

/*
 * With no pid namespace, kill(-1) would reach all of the caller's processes. There we signal
 * our children's process groups; as a subreaper we inherit their orphans for the next round.
 */
static void
signal_everyone(const struct reaper *reaper, int signal)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children children;

	if (setup_is_isolated(reaper->setup) && getpid() == 1) {
		kill(-1, signal);
		return;
	}
	if (program_list_children(&arena, "thread-self", &children) < 0 && reaper->command > 1)
		*ARENA_APPEND(&arena, children) = reaper->command;
	FOR_EACH_IN(child, children)
		if (kill(-*child, signal) < 0 || getpgid(*child) != *child)
			kill(*child, signal);
}

static void
note_exit(struct reaper *reaper, pid_t pid, int status)
{
	if (pid != reaper->command)
		return;
	if (!WIFSTOPPED(status)) {
		reaper->command = 0;
		reaper->status = status;
	} else if (reaper->setup->terminal >= 0) {
		channel_send(reaper->setup->channel, &launcher_reports, REPORT_STOPPED, NULL, NULL);
	}
}

/* Returns false if the run is to end. */
static bool
obey(const struct reaper *reaper)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct request_fields request = { 0 };
	pid_t foreground = tcgetpgrp(reaper->setup->terminal);

	if (channel_receive(reaper->setup->channel, &launcher_requests, &message, &request,
			    CLOCK_NEVER) < 0)
		return false;
	if (message.type == REQUEST_SIGNAL)
		kill(reaper->command, (int)request.signal);
	if (message.type == REQUEST_SIGNAL_GROUP)
		kill(-reaper->command, (int)request.signal);
	if (message.type == REQUEST_SIGNAL_FOREGROUND && foreground > 1)
		kill(-foreground, (int)request.signal);
	if (message.type == REQUEST_FREEZE || message.type == REQUEST_THAW)
		signal_everyone(reaper, message.type == REQUEST_FREEZE ? SIGSTOP : SIGCONT);
	return message.type != REQUEST_CANCEL;
}

/* Returns false at the deadline, which we keep too because the supervisor may be suspended. */
static bool
look_after(struct reaper *reaper, int signals)
{
	struct pollfd waits[] = {
		{ .fd = reaper->setup->channel, .events = POLLIN },
		{ .fd = signals, .events = POLLIN },
		{ .fd = reaper->listener, .events = POLLIN },
	};

	while (reaper->command > 0) {
		struct signalfd_siginfo info = { 0 };
		int ready = poll(waits, COUNT_OF(waits), clock_timeout(reaper->setup->deadline));
		int status;

		if (clock_now_ms() >= reaper->setup->deadline)
			return false;
		if ((ready < 0 && errno != EINTR) || (waits[0].revents && !obey(reaper)))
			break;
		if (waits[2].revents & POLLIN)
			broker_answer(reaper->listener);
		if (waits[2].revents & POLLHUP) /* every process is on its way out */
			waits[2].fd = -1;
		if (!waits[1].revents || read(signals, &info, sizeof(info)) < 0)
			continue;
		/* A hang-up goes to the session's leader, which is us and not the command. */
		if (info.ssi_signo == SIGHUP && info.ssi_code == SI_KERNEL)
			kill(-reaper->command, SIGHUP);
		for (pid_t pid;
		     reaper->command > 0 && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;)
			note_exit(reaper, pid, status);
	}
	return true;
}

/* Returns how many processes there were, the command apart. */
static uint32_t
end_everyone(struct reaper *reaper)
{
	uint32_t survivors = 0;
	int status;

	for (;;) {
		pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);

		if (pid == 0) {
			signal_everyone(reaper, SIGKILL);
			pid = waitpid(-1, &status, __WALL);
		}
		if (pid < 0)
			return survivors;
		survivors += pid != reaper->command;
		note_exit(reaper, pid, status);
	}
}

static uint64_t
milliseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

void
reaper_add_usage(struct ending *ending)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_CHILDREN, &usage);
	ending->cpu_ms = milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime);
	ending->peak_memory = (uint64_t)usage.ru_maxrss * 1024;
}

void
reaper_run(struct setup *setup, struct ending *ending)
{
	struct reaper reaper = { .setup = setup, .listener = -1 };
	AUTO_CLOSE int signals = -1;
	int failure = EXIT_REFUSED;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		error_record(-errno, "cannot look after the command: %m.");
	else
		failure = start_command(&reaper);
	if (failure) {
		ending_fail(ending, failure);
		return;
	}
	/* The command alone holds its streams now, so that a reader sees it close them. */
	close_range(0, 2, 0);
	ending->cause = look_after(&reaper, signals) ? END_BY_ITSELF : END_TIMEOUT;
	ending->survivors = end_everyone(&reaper);
	ending->status = reaper.status;
	reaper_add_usage(ending);
	if (setup->find_reached)
		ending->reached = setup->find_reached();
}
