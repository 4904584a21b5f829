#include "launcher/init/reaper.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/program.h"
#include "base/relay.h"
#include "launcher/init/broker.h"
#include "launcher/init/exec_error.h"

#define LAST_RELAY_READS 256 /* gVisor's pty holds 132 KiB, and gives 4 KiB at most to a read */

struct reaper {
	struct setup *setup;
	pid_t command;
	int status;   /* its wait status, once `command` is 0 */
	int listener; /* the broker's, or negative */
	int signals;
	bool childless;
	bool frozen; /* by the supervisor, which need not hear of that stop */
	bool relays; /* its terminal, to setup->relay_socket */
	struct relay relay;
	struct observer observer;
};

/* What the child tells us, through memory that it shares. */
struct start {
	int filter_status, exec_error;
};

static _Noreturn void
become_command(const struct setup *setup, int socket, volatile struct start *start)
{
	if (setup->has_filter)
		start->filter_status = broker_attach(socket, setup->plan, setup->command.why);
	if (start->filter_status < 0)
		_exit(EXIT_REFUSED);
	setpgid(0, 0);
	if (setup->terminal >= 0)
		tcsetpgrp(setup->terminal, getpid());
	inherited_apply(&setup->inherited, !setup->inherits_limits);
	execvp(setup->command.argv.items[0], setup->command.argv.items);
	start->exec_error = errno;
	_exit(EXIT_REFUSED);
}

/* These two return as fork() does in the parent, once the child has called exec or has failed. */
static pid_t
spawn(struct reaper *reaper, int ours, int theirs, volatile struct start *start)
{
	/* NOLINTBEGIN(clang-analyzer-*fork): we have one thread and no handlers to disturb. */
	pid_t child = vfork();

	if (child == 0)
		become_command(reaper->setup, theirs, start);
	/* NOLINTEND(clang-analyzer-*fork) */
	if (child > 0)
		reaper->listener = channel_receive_fd(ours);
	return child;
}

/*
 * For when we cannot sleep in vfork(). A watched exec waits for our answer. And gVisor lets the
 * command open any descriptor of ours but a socket, so it waits until we have let its streams go.
 * The exec closes the child's socket.
 */
static pid_t
spawn_awake(struct reaper *reaper, int ours, int *theirs, volatile struct start *start)
{
	struct start *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = shared == MAP_FAILED ? -1 : fork();
	struct pollfd waits[] = { { ours, POLLIN, 0 }, { -1, POLLIN, 0 } };
	char go = 0;

	if (child == 0) {
		if (TEMP_FAILURE_RETRY(read(*theirs, &go, 1)) != 1)
			_exit(EXIT_REFUSED);
		become_command(reaper->setup, *theirs, shared);
	}
	if (child < 0)
		return child;
	/* Replaced and not closed, so that the listener does not take one of their numbers. */
	for (int stream = 0; stream <= STDERR_FILENO; stream++)
		dup2(ours, stream);
	fd_write_all(ours, &go, 1);
	fd_close(theirs);
	fd_await(ours, POLLIN, CLOCK_NEVER);
	waits[1].fd = reaper->listener = channel_receive_fd(ours);
	while (TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1)) > 0 && !waits[0].revents)
		if (waits[1].revents & POLLIN)
			broker_answer(reaper->listener, &reaper->observer);
	*start = *shared;
	munmap(shared, sizeof(*shared));
	return child;
}

/* Returns 0, or the exit status of a command that could not be started. */
static int
start_command(struct reaper *reaper)
{
	static char *no_variables[] = { NULL };
	const struct command_plan *plan = &reaper->setup->command;
	AUTO_CLOSE int ours = -1, theirs = -1;
	bool stays_awake = reaper->setup->plan->engine == PLAN_ENGINE_GVISOR ||
			   (plan->why && reaper->setup->has_filter);
	volatile struct start start = { 0 };
	pid_t child;

	if ((stays_awake || reaper->setup->has_filter) && channel_pair(&ours, &theirs) < 0) {
		error_record(-errno, "cannot make a socket to start the command: %m.");
		return EXIT_REFUSED;
	}
	environ = plan->environment.items ?: no_variables;
	if (stays_awake)
		child = spawn_awake(reaper, ours, &theirs, &start);
	else
		child = spawn(reaper, ours, theirs, &start);
	if (child < 0) {
		error_record(
			-errno, "cannot start %s: %m.%s", plan->argv.items[0],
			errno == EAGAIN && reaper->setup->plan->kept
				? " The session has reached its tasks limit. Kill one of its jobs."
				: "");
		return EXIT_REFUSED;
	}
	if (start.filter_status < 0) {
		waitpid(child, NULL, 0);
		error_record(start.filter_status,
			     "cannot load the command's system call filter: %m.");
		return EXIT_REFUSED;
	}
	if (start.exec_error) {
		waitpid(child, NULL, 0);
		observe_failed_exec(&reaper->observer, plan->argv.items[0]);
		return exec_error_explain(plan->argv.items[0], -start.exec_error);
	}
	reaper->command = child;
	if (plan->why && reaper->listener < 0)
		findings_add(reaper->observer.findings, FINDING_UNWATCHED, "");
	return 0;
}

/* gVisor has no list of a process's children, so there they are picked from all processes. */
int
reaper_list_children(const struct setup *setup, struct arena *arena,
		     struct program_children *children)
{
	struct process_list all;

	if (setup->plan->engine != PLAN_ENGINE_GVISOR)
		return program_list_children(arena, "thread-self", children);
	*children = (struct program_children){ 0 };
	program_list_all(arena, &all);
	FOR_EACH_IN(each, all)
		if (each->parent == getpid())
			*ARENA_APPEND(arena, *children) = each->pid;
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
	if (reaper_list_children(reaper->setup, &arena, &children) < 0 && reaper->command > 1)
		*ARENA_APPEND(&arena, children) = reaper->command;
	FOR_EACH_IN(child, children)
		if (kill(-*child, signal) < 0 || getpgid(*child) != *child)
			kill(*child, signal);
}

/* Only init can signal a whole pid namespace, so a job's reaper walks down from itself. */
static void
freeze_or_thaw(struct reaper *reaper, int signal)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children family = { 0 };
	struct process_list all;

	reaper->frozen = signal == SIGSTOP;
	signal_everyone(reaper, signal);
	if (!setup_is_isolated(reaper->setup) || getpid() == 1)
		return;
	program_list_all(&arena, &all);
	*ARENA_APPEND(&arena, family) = getpid();
	for (size_t i = 0; i < family.count && i <= all.count; i++)
		FOR_EACH_IN(each, all)
			if (each->parent == family.items[i] && kill(each->pid, signal) == 0)
				*ARENA_APPEND(&arena, family) = each->pid;
}

/* A suspended supervisor reads no reports, and waiting for it would hold the deadline up. */
static void
note_exit(struct reaper *reaper, pid_t pid, int status)
{
	if (pid != reaper->command)
		return;
	if (!WIFSTOPPED(status)) {
		reaper->command = 0;
		reaper->status = status;
	} else if (reaper->setup->terminal >= 0 && !reaper->frozen &&
		   fd_await(reaper->setup->channel, POLLOUT, 0)) {
		channel_send(reaper->setup->channel, &launcher_reports, REPORT_STOPPED, NULL, NULL);
	}
}

/* Once a job's command has ended, its signals go to what it has left. */
static void
signal_command(const struct reaper *reaper, bool whole_group, int signal)
{
	if (reaper->command > 0)
		kill(whole_group ? -reaper->command : reaper->command, signal);
	else
		signal_everyone(reaper, signal);
}

static void
signal_foreground(const struct reaper *reaper, int signal)
{
	pid_t group = tcgetpgrp(reaper->setup->terminal);

	if (group > 1)
		kill(-group, signal);
}

static void
resize(const struct reaper *reaper, uint32_t size)
{
	ioctl(reaper->setup->terminal, TIOCSWINSZ,
	      &(struct winsize){ .ws_row = size >> 16, .ws_col = size & UINT16_MAX });
	if (reaper->relays)
		signal_foreground(reaper, SIGWINCH);
}

/* A terminal is relayed only under gVisor, whose older ptys send no signals of their own. */
static void
relay_terminal(struct reaper *reaper)
{
	static const struct {
		int key, signal;
	} keys[] = { { VINTR, SIGINT }, { VQUIT, SIGQUIT }, { VSUSP, SIGTSTP } };
	struct buffer *typed = &reaper->relay.sides[0].read;
	struct termios modes = { 0 };

	relay_read(&reaper->relay);
	tcgetattr(reaper->setup->terminal, &modes);
	FOR_EACH(each, keys) {
		const char *found =
			memchr(buffer_bytes(typed), modes.c_cc[each->key], buffer_length(typed));

		if (found && (modes.c_lflag & ISIG)) {
			buffer_drop(typed, found + 1 - buffer_bytes(typed));
			signal_foreground(reaper, each->signal);
		}
	}
	relay_write(&reaper->relay);
}

/* What the pty holds now. A child of the command could keep it full for ever. */
static void
relay_last_output(struct relay *relay)
{
	const struct buffer *printed = &relay->sides[1].read;

	for (int i = 0; i < LAST_RELAY_READS; i++) {
		relay_read(relay);
		if (buffer_length(printed) == 0)
			return;
		while (buffer_length(printed) > 0) {
			fd_await(relay->sides[0].fd, POLLOUT, CLOCK_NEVER);
			relay_write(relay);
		}
	}
}

/* Returns false if the run is to end. */
static bool
obey(struct reaper *reaper)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct request_fields request = { 0 };

	if (channel_receive(reaper->setup->channel, &launcher_requests, &message, &request,
			    CLOCK_NEVER) < 0)
		return false;
	if (message.type == REQUEST_SIGNAL || message.type == REQUEST_SIGNAL_GROUP)
		signal_command(reaper, message.type == REQUEST_SIGNAL_GROUP, (int)request.value);
	if (message.type == REQUEST_RESIZE)
		resize(reaper, request.value);
	if (message.type == REQUEST_SIGNAL_FOREGROUND)
		signal_foreground(reaper, (int)request.value);
	if (message.type == REQUEST_FREEZE || message.type == REQUEST_THAW)
		freeze_or_thaw(reaper, message.type == REQUEST_FREEZE ? SIGSTOP : SIGCONT);
	return message.type != REQUEST_CANCEL;
}

static void
reap(struct reaper *reaper)
{
	struct signalfd_siginfo info = { 0 };
	bool had_command = reaper->command > 0;
	int status;
	pid_t pid = 0;

	/* A hang-up goes to the session's leader, which is us and not the command. */
	if (read(reaper->signals, &info, sizeof(info)) > 0 && info.ssi_signo == SIGHUP &&
	    info.ssi_code == SI_KERNEL)
		signal_command(reaper, true, SIGHUP);
	while (had_command == (reaper->command > 0) && clock_now_ms() < reaper->setup->deadline &&
	       (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0)
		note_exit(reaper, pid, status);
	reaper->childless = pid < 0;
}

/* We keep the deadline too, because the supervisor may be suspended. */
static enum end_cause
turn(struct reaper *reaper)
{
	const struct setup *setup = reaper->setup;
	AUTO_WAITS struct waits waits = { 0 };

	waits_add(&waits, setup->channel, true, false);
	waits_add(&waits, reaper->signals, true, false);
	waits_add(&waits, reaper->listener, true, false);
	if (reaper->relays)
		relay_wait(&reaper->relay, &waits);
	if (poll(waits.items, waits.count, clock_timeout(setup->deadline)) < 0 && errno != EINTR)
		return END_CANCELLED;
	if (clock_now_ms() >= setup->deadline)
		return END_TIMEOUT;
	if (waits_ready(&waits, setup->channel) && !obey(reaper))
		return END_CANCELLED;
	if (reaper->listener >= 0 && (waits.items[2].revents & POLLIN))
		broker_answer(reaper->listener, &reaper->observer);
	if (reaper->listener >= 0 && (waits.items[2].revents & POLLHUP))
		fd_close(&reaper->listener); /* every process is on its way out */
	if (reaper->relays)
		relay_terminal(reaper);
	if (waits_ready(&waits, reaper->signals))
		reap(reaper);
	return END_BY_ITSELF;
}

static enum end_cause
await_command(struct reaper *reaper)
{
	enum end_cause cause = END_BY_ITSELF;

	while (reaper->command > 0 && cause == END_BY_ITSELF)
		cause = turn(reaper);
	return cause;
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
reaper_count_usage(struct ending *ending, const struct rusage *usage)
{
	ending->cpu_ms += milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime);
	ending->peak_memory = MAX(ending->peak_memory, (uint64_t)usage->ru_maxrss * 1024);
}

void
reaper_add_usage(struct ending *ending)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_CHILDREN, &usage);
	ending->cpu_ms = ending->peak_memory = 0;
	reaper_count_usage(ending, &usage);
}

int
reaper_catch_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Returns false if the command could not be started. launcher/init/jobs.c has gVisor's exception.
 */
static bool
begin(struct reaper *reaper, struct ending *ending)
{
	int failure = EXIT_REFUSED;

	reaper->observer = (struct observer){ reaper->setup->plan, &ending->findings };
	reaper->signals = reaper_catch_signals();
	if (reaper->signals < 0 || (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 &&
				    reaper->setup->plan->engine != PLAN_ENGINE_GVISOR))
		error_record(-errno, "cannot look after the command: %m.");
	else
		failure = start_command(reaper);
	if (failure)
		ending_fail(ending, failure);
	/* The command alone holds its streams now, so that a reader sees it close them. */
	close_range(0, 2, 0);
	return !failure;
}

static void
describe_ending(const struct reaper *reaper, struct ending *ending)
{
	ending->status = reaper->status;
	reaper_add_usage(ending);
	if (reaper->setup->find_reached)
		ending->reached = reaper->setup->find_reached();
}

void
reaper_run(struct setup *setup, struct ending *ending)
{
	struct reaper reaper = { .setup = setup, .listener = -1 };

	if (!begin(&reaper, ending))
		return;
	if (await_command(&reaper) == END_TIMEOUT)
		ending->cause = END_TIMEOUT;
	ending->survivors = end_everyone(&reaper);
	describe_ending(&reaper, ending);
}

/* Any exit status but 0 has init kill what is left of the job. */
void
reaper_run_job(struct setup *setup)
{
	struct reaper reaper = { .setup = setup,
				 .listener = -1,
				 .relays = setup->relay_socket >= 0 };
	struct ending ending = { 0 };

	if (reaper.relays)
		reaper.relay = relay_between(setup->relay_socket, setup->master);
	if (begin(&reaper, &ending)) {
		if (await_command(&reaper) != END_BY_ITSELF)
			_exit(EXIT_FAILURE);
		describe_ending(&reaper, &ending);
	}
	if (reaper.relays)
		relay_last_output(&reaper.relay);
	report_ending(setup->channel, &ending);
	for (reap(&reaper); !reaper.childless;)
		if (turn(&reaper) != END_BY_ITSELF)
			_exit(EXIT_FAILURE);
	_exit(EXIT_SUCCESS);
}
