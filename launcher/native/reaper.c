/* Init's life once the walls stand: start the command, pass orders on, reap, and end it all. */
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/pages.h"
#include "base/program.h"
#include "launcher/missing.h"
#include "launcher/native/broker.h"
#include "launcher/native/init.h"

struct reaper {
	struct setup *setup;
	pid_t command;
	int status;   /* its wait status, once `command` is 0 */
	int listener; /* the broker's, or -1 */
};

/* In the child of vfork(). It returns only if exec fails. */
static void
become_command(const struct setup *setup)
{
	setpgid(0, 0);
	if (setup->terminal >= 0)
		tcsetpgrp(setup->terminal, getpid());
	heritage_apply(&setup->heritage, !setup->inherits_limits);
	execvp(setup->plan->argv.items[0], setup->plan->argv.items);
}

/* Returns 0, or the exit status of a command that could not be started. */
static int
start_command(struct reaper *reaper)
{
	static char *no_variables[] = { NULL };
	static volatile int filter_status, exec_error;
	const struct plan *plan = reaper->setup->plan;
	AUTO_CLOSE int ours = -1, theirs = -1;
	int pair[2];
	pid_t child;

	if (reaper->setup->has_filter) {
		if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair) < 0) {
			error_record(-errno, "cannot make a socket for the command's filter: %m.");
			return EXIT_REFUSED;
		}
		ours = pair[0];
		theirs = pair[1];
	}
	environ = plan->environment.items ?: no_variables;
	/* NOLINTBEGIN(clang-analyzer-*fork): we have one thread and no handlers to disturb. */
	/*
	 * For a moment after it is joined, the thread that did the mounts still counts as a task.
	 */
	for (volatile int tries = 100; (child = vfork()) < 0 && errno == EAGAIN && tries > 0;
	     tries--)
		usleep(1000);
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
		return missing_explain(plan->argv.items[0], -exec_error);
	}
	reaper->command = child;
	reaper->listener = reaper->setup->has_filter ? broker_take_listener(ours) : -1;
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
	const struct notice stopped = { .kind = NOTICE_STOPPED };

	if (pid != reaper->command)
		return;
	if (!WIFSTOPPED(status)) {
		reaper->command = 0;
		reaper->status = status;
	} else if (reaper->setup->terminal >= 0) {
		message_send(reaper->setup->channel, &stopped, offsetof(struct notice, text), NULL);
	}
}

/* Returns false if the run is to end. */
static bool
obey(const struct reaper *reaper)
{
	struct order order;

	if (message_receive(reaper->setup->channel, &order, sizeof(order), NULL, 0) !=
	    sizeof(order))
		return false;
	if (order.kind == ORDER_SIGNAL || order.kind == ORDER_SIGNAL_GROUP)
		kill(order.kind == ORDER_SIGNAL ? reaper->command : -reaper->command, order.signal);
	if (order.kind == ORDER_SIGNAL_FOREGROUND && tcgetpgrp(reaper->setup->terminal) > 1)
		kill(-tcgetpgrp(reaper->setup->terminal), order.signal);
	if (order.kind == ORDER_FREEZE || order.kind == ORDER_THAW)
		signal_everyone(reaper, order.kind == ORDER_FREEZE ? SIGSTOP : SIGCONT);
	return order.kind != ORDER_CANCEL;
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

	if (poll(waits, COUNT_OF(waits),
		 clock_timeout(MIN(reaper->setup->deadline, clock_deadline(INIT_SETTLE_MS)))) == 0)
		pages_shed();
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
reaper_add_usage(struct notice *ending)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_CHILDREN, &usage);
	ending->cpu_ms = milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime);
	ending->largest_resident = (uint64_t)usage.ru_maxrss * 1024;
}

void
reaper_run(struct setup *setup, struct notice *ending)
{
	struct reaper reaper = { .setup = setup, .listener = -1 };
	AUTO_CLOSE int signals = -1;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigaddset(&set, SIGHUP);
	signal(SIGCHLD, SIG_DFL);
	signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
		error_record(-errno, "cannot look after the command: %m.");
		ending->value = EXIT_REFUSED;
	} else {
		ending->value = start_command(&reaper);
	}
	if (ending->value != 0) {
		ending->kind = NOTICE_FAILED;
		return;
	}
	/* The command alone holds its streams now, so that a reader sees it close them. */
	close_range(0, 2, 0);
	ending->kind = look_after(&reaper, signals) ? NOTICE_EXITED : NOTICE_TIMED_OUT;
	ending->survivors = end_everyone(&reaper);
	ending->value = reaper.status;
	reaper_add_usage(ending);
	if (setup->find_reached)
		ending->reached = setup->find_reached();
}
