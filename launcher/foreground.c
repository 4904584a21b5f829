/* Runs a plan as if it were this process: its streams, terminal and signals are the command's. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/engine.h"
#include "launcher/missing.h"
#include "launcher/registry.h"
#include "launcher/terminal.h"

/* How long a command may take over SIGTERM or SIGHUP before it is killed. */
#define GRACE_MS 2000

/* How long the last output may wait for its reader, once the run's time is over. */
#define LAST_OUTPUT_MS 500

static const int caught[] = { SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
			      SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };

/* A process has one run in the foreground, which stays listed until it is released. */
static struct registry *registry;

/* What is left of it for launcher_wind_up(). */
static struct terminal last_terminal = { .master = -1 };
static uint64_t over_at = CLOCK_NEVER, ignored_signals;
static volatile sig_atomic_t last_status;

struct foreground {
	struct run *run;
	struct terminal terminal;
	const struct launcher_companion *companion;
	int signals, companion_fd;
	uint64_t cancel_at;
};

static const struct foreground initial = {
	.terminal.master = -1,
	.signals = -1,
	.companion_fd = -1,
	.cancel_at = CLOCK_NEVER,
};

static void
order(struct foreground *foreground, enum order_kind kind, int signal)
{
	foreground->run->engine->order(foreground->run, (struct order){ kind, signal });
}

/* A signal that our caller ignores, as nohup does, stays ignored. */
static int
catch_signals(const struct heritage *heritage)
{
	sigset_t set;
	int fd;

	ignored_signals = heritage->ignored_signals;
	sigemptyset(&set);
	FOR_EACH(number, caught)
		if (!(heritage->ignored_signals & SIGNAL_BIT(*number)))
			sigaddset(&set, *number);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? error_set(-errno, "cannot catch signals: %m.") : fd;
}

/* Nothing watches the run while we are stopped, so all of it is stopped too. */
static void
suspend(struct foreground *foreground, pid_t whom)
{
	sigset_t stop, before;

	order(foreground, ORDER_FREEZE, 0);
	terminal_release(&foreground->terminal);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(whom, SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	terminal_claim(&foreground->terminal);
	order(foreground, ORDER_THAW, 0);
}

static void
handle_signals(struct foreground *foreground)
{
	struct signalfd_siginfo info;

	while (read(foreground->signals, &info, sizeof(info)) == sizeof(info)) {
		int number = (int)info.ssi_signo;
		bool from_terminal = info.ssi_code == SI_KERNEL;

		if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
			suspend(foreground, getpid());
		else if (number == SIGWINCH && foreground->terminal.master >= 0)
			terminal_resize(&foreground->terminal);
		else
			order(foreground, from_terminal ? ORDER_SIGNAL_GROUP : ORDER_SIGNAL,
			      number);
		if (number == SIGTERM || number == SIGHUP)
			foreground->cancel_at =
				MIN(foreground->cancel_at, clock_now_ms() + GRACE_MS);
	}
}

/* So that whoever is at the other end of a pipe notices when the command closes it. */
static void
let_go_of_streams(void)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO && nothing >= 0; fd++)
		if (!isatty(fd))
			dup2(nothing, fd);
}

/* Returns false once the run has ended. */
static bool
turn(struct foreground *foreground)
{
	struct run *run = foreground->run;
	struct pollfd waits[4 + TERMINAL_WAITS] = {
		{ .fd = run->fd, .events = POLLIN },
		{ .fd = foreground->signals, .events = POLLIN },
		{ .fd = foreground->companion_fd, .events = POLLIN },
		{ .fd = registry_fd(registry), .events = POLLIN },
	};
	uint64_t wake_at = terminal_prepare(&foreground->terminal, waits + 4);
	enum run_event event;

	wake_at = MIN(wake_at, MIN(run->wake_at, foreground->cancel_at));
	poll(waits, COUNT_OF(waits), clock_timeout(wake_at));
	terminal_relay(&foreground->terminal, waits + 4);
	if (waits[1].revents)
		handle_signals(foreground);
	if (waits[2].revents)
		foreground->companion->step(foreground->companion->context);
	if (waits[3].revents && registry_step(registry))
		foreground->cancel_at = 0;
	if (clock_now_ms() >= foreground->cancel_at) {
		order(foreground, ORDER_CANCEL, 0);
		foreground->cancel_at = CLOCK_NEVER;
	}

	event = run->engine->step(run);
	/* Only the person at the keyboard may stop us: a command must not escape its watch so. */
	if (event == RUN_STOPPED && terminal_take_suspend(&foreground->terminal))
		suspend(foreground, 0);
	return event != RUN_ENDED;
}

static void
attend(struct foreground *foreground, const struct plan *plan, struct result *result)
{
	struct run *run = foreground->run;

	over_at = clock_deadline(plan->limits[LIMIT_TIMEOUT]);
	if (run->fds[RUN_FD_TERMINAL] >= 0)
		terminal_attach(&foreground->terminal, fd_take(&run->fds[RUN_FD_TERMINAL]));
	let_go_of_streams();
	while (turn(foreground))
		;
	run->engine->finish(run, result);
	last_terminal = foreground->terminal;
	if (result->outcome == OUTCOME_CANCELLED || foreground->cancel_at != CLOCK_NEVER)
		over_at = 0;
}

struct run *
launcher_run(const struct plan *plan, enum launcher_via via, int closed,
	     const struct launcher_companion *companion, struct result *result)
{
	struct foreground foreground = initial;
	struct heritage heritage;

	heritage_init(&heritage);
	heritage_add_process(&heritage, closed);
	heritage.interrupt = foreground.signals = catch_signals(&heritage);
	if (foreground.signals < 0 || engine_start(plan, via, &heritage, &foreground.run) < 0) {
		result_fail(result);
	} else {
		foreground.companion = companion;
		if (plan->listen)
			foreground.companion_fd = companion->begin(
				companion->context, &foreground.run->fds[RUN_FD_PROXY_PORT]);
		registry = registry_open(plan, foreground.run);
		attend(&foreground, plan, result);
		missing_advise(plan, result);
	}
	fd_close(&foreground.signals);
	return foreground.run;
}

static int
start_custom(const struct plan *plan, enum launcher_via via, int closed,
	     struct foreground *foreground)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct heritage heritage;

	heritage_init(&heritage);
	heritage_add_process(&heritage, closed);
	TRY(heritage_add_descriptors(&heritage, &arena));
	TRY(engine_start(plan, via, &heritage, &foreground->run));
	FOR_EACH_IN(fd, heritage.numbers)
		close(*fd);
	/* Otherwise the command is in our process group, and gets its signals by itself. */
	if (foreground->run->offer.via == LAUNCHER_VIA_HELPER || plan_has_limits(plan))
		TRY(foreground->signals = catch_signals(&heritage));
	return 0;
}

void
launcher_run_custom(const struct plan *plan, enum launcher_via via, int closed,
		    int (*born)(void *context, const struct launcher_offer *offer), void *context,
		    struct result *result)
{
	struct foreground foreground = initial;

	if (start_custom(plan, via, closed, &foreground) < 0 ||
	    born(context, &foreground.run->offer) < 0) {
		result_fail(result);
		launcher_release(foreground.run);
	} else {
		order(&foreground, ORDER_THAW, 0);
		attend(&foreground, plan, result);
		/* Without a limit to hold them to, the command's children may go on. */
		if (plan_has_limits(plan))
			launcher_release(foreground.run);
	}
	fd_close(&foreground.signals);
}

void
launcher_release(struct run *run)
{
	if (run)
		run->engine->release(run);
	registry_close(TAKE(registry));
}

/* The terminal's guardian restores its modes. */
static void
give_up(UNUSED int signal)
{
	_exit(last_status);
}

void
launcher_wind_up(int status)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM };
	sigset_t set;

	last_status = status;
	sigemptyset(&set);
	FOR_EACH(number, ending) {
		if (*number != SIGALRM && (ignored_signals & SIGNAL_BIT(*number)))
			continue;
		signal(*number, SIG_IGN); /* one that is pending was meant for the command */
		signal(*number, give_up);
		sigaddset(&set, *number);
	}
	if (over_at != CLOCK_NEVER) {
		uint64_t now = clock_now_ms(), ms = MAX(over_at, now) - now + LAST_OUTPUT_MS;
		struct timeval left = { (time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000) };

		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = left }, NULL);
	}
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	terminal_detach(&last_terminal);
}
