#include "run/foreground.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/text.h"

/* How long a command may take over SIGTERM or SIGHUP before it is killed. */
#define GRACE_MS 2000

/* How long the last output may wait for its reader, once the run's time is over. */
#define LAST_OUTPUT_MS 500

static const int caught[] = { SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
			      SIGALRM, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };

static volatile sig_atomic_t last_status;

/* A signal that our caller ignores, as nohup does, stays ignored. */
static bool
is_ignored(const struct foreground *foreground, int signal)
{
	return foreground->inherited.ignored_signals & SIGNAL_BIT(signal);
}

/* Nothing watches the run while we are stopped, so all of it is stopped too. */
static void
suspend(struct foreground *foreground, pid_t whom)
{
	sigset_t stop, before;

	run_control(&foreground->run, REQUEST_FREEZE, 0);
	terminal_release(&foreground->terminal);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(whom, SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	terminal_claim(&foreground->terminal);
	run_control(&foreground->run, REQUEST_THAW, 0);
	foreground->has_stopped = false;
}

/* Only a file is sure to take a line at once, and a wait would hold the watch up. */
static bool
can_tell_at_once(void)
{
	struct stat status;

	return fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

/*
 * For a line that is of no use later. Others share our stream, so it is opened anew to be made
 * non-blocking. If it has no room, the line is lost.
 */
static void
tell_without_waiting(const char *text)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_FREE char *escaped = text_escape(text);
	const char *line = arena_printf(&arena, "%s: %s%s\n", say_prefix, escaped,
					isatty(STDERR_FILENO) ? "\r" : "");
	const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO_CLOSE int fd = -1;

	if (can_tell_at_once()) {
		say("%s", text);
		return;
	}
	if (send(STDERR_FILENO, line, strlen(line), MSG_DONTWAIT) >= 0 || errno != ENOTSOCK)
		return;
	fd = open("/proc/self/fd/2", flags);
	if (fd < 0) /* after su, the stream is another user's */
		fd = open("/dev/tty", flags);
	if (fd >= 0 && write(fd, line, strlen(line)) < 0)
		return;
}

static void
hear(void *context, const struct event *event)
{
	struct foreground *foreground = context;

	if (event->kind == EVENT_DENIAL && can_tell_at_once())
		say("%s", event->request.denial.reason);
	if (event->kind == EVENT_PROGRESS)
		say("%s", event->progress);
	if (event->kind == EVENT_WAITING)
		tell_without_waiting(event->progress);
	foreground->has_stopped |= event->kind == EVENT_STOPPED;
}

void
foreground_init(struct foreground *foreground, int closed)
{
	*foreground = (struct foreground){
		.signals = -1,
		.terminal.master = -1,
		.cancel_at = CLOCK_NEVER,
		.over_at = CLOCK_NEVER,
	};
	run_init(&foreground->run, (struct event_listener){ hear, foreground });
	inherited_init(&foreground->inherited);
	inherited_add_process(&foreground->inherited, closed);
}

int
foreground_catch_signals(struct foreground *foreground)
{
	sigset_t set;

	sigemptyset(&set);
	FOR_EACH(number, caught)
		if (!is_ignored(foreground, *number))
			sigaddset(&set, *number);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	foreground->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return foreground->signals < 0 ? error_set(-errno, "cannot catch signals: %m.") : 0;
}

struct sandbox_options
foreground_options(const struct foreground *foreground)
{
	struct sandbox_options options = { .interrupt = foreground->signals };

	FOR_EACH(stream, foreground->inherited.streams)
		options.terminal |= isatty(*stream);
	return options;
}

static void
resize(struct foreground *foreground)
{
	uint32_t size = terminal_resize(&foreground->terminal);

	if (size)
		run_control(&foreground->run, REQUEST_RESIZE, size);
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
			resize(foreground);
		else
			run_control(&foreground->run,
				    from_terminal ? REQUEST_SIGNAL_GROUP : REQUEST_SIGNAL, number);
		if (number == SIGTERM || number == SIGHUP) {
			foreground->cancel_at =
				MIN(foreground->cancel_at, clock_deadline(GRACE_MS));
			foreground->over_at = 0;
		}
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

/* Returns false once the command has ended. */
static bool
turn(struct foreground *foreground)
{
	struct pollfd waits[1 + TERMINAL_WAITS] = { { foreground->signals, POLLIN, 0 } };
	uint64_t wake_at = terminal_prepare(&foreground->terminal, waits + 1);

	if (!run_poll(&foreground->run, waits, COUNT_OF(waits),
		      MIN(wake_at, foreground->cancel_at)))
		return false;
	terminal_relay(&foreground->terminal, waits + 1);
	/* Only the person at the keyboard may stop us: a command must not escape its watch so. */
	if (foreground->has_stopped && terminal_take_suspend(&foreground->terminal))
		suspend(foreground, 0);
	if (waits[0].revents)
		handle_signals(foreground);
	if (clock_now_ms() >= foreground->cancel_at) {
		run_control(&foreground->run, REQUEST_CANCEL, 0);
		foreground->cancel_at = CLOCK_NEVER;
	}
	return true;
}

/* What a session's command leaves behind must not hold our caller's streams open. */
static int
exec(struct foreground *foreground)
{
	struct inherited inherited = foreground->inherited;
	int status;

	if (!foreground->in_session)
		return run_exec(&foreground->run, &inherited);
	status = pipes_interpose(&foreground->pipes, foreground->inherited.streams, true,
				 inherited.streams);
	if (status < 0)
		job_refuse(&foreground->run.job);
	else
		status = run_exec(&foreground->run, &inherited);
	FOR_EACH(stream, inherited.streams)
		fd_close(stream);
	return status;
}

/* Only a session's output passes through us. */
static void
read_output(struct foreground *foreground)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		AUTO_BUFFER struct buffer last = { .limit = SIZE_MAX / 4 };

		pump_peek(&foreground->pipes.pumps[fd], &last);
		job_read_output(&foreground->run.job, buffer_bytes(&last), buffer_length(&last));
	}
}

void
foreground_exec(struct foreground *foreground)
{
	struct run *run = &foreground->run;

	foreground->over_at = clock_deadline(run->job.command.timeout_ms);
	if (exec(foreground) < 0)
		return;
	foreground->over_at = clock_deadline(run->job.command.timeout_ms); /* a session sets it */
	if (run->sandbox->terminal >= 0)
		terminal_attach(&foreground->terminal, fd_take(&run->sandbox->terminal));
	let_go_of_streams();
	while (turn(foreground))
		;
	if (run->job.result.exit_code != 0)
		read_output(foreground);
	if (run->job.result.outcome == OUTCOME_CANCELLED)
		foreground->over_at = 0;
}

/* The terminal's guardian restores its modes. */
static void
give_up(UNUSED int signal)
{
	_exit(last_status);
}

static void
bound_the_wait(const struct foreground *foreground)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM };
	sigset_t set;

	last_status = foreground->run.job.result.exit_code;
	sigemptyset(&set);
	FOR_EACH(number, ending) {
		if (*number != SIGALRM && is_ignored(foreground, *number))
			continue;
		signal(*number, SIG_IGN); /* one that is pending was meant for the command */
		signal(*number, give_up);
		sigaddset(&set, *number);
	}
	if (foreground->over_at != CLOCK_NEVER) {
		uint64_t now = clock_now_ms();
		uint64_t ms = MAX(foreground->over_at, now) - now + LAST_OUTPUT_MS;
		struct timeval left = { (time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000) };

		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = left }, NULL);
	}
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
}

void
foreground_report(struct foreground *foreground)
{
	struct result *result = &foreground->run.job.result;

	bound_the_wait(foreground);
	terminal_detach(&foreground->terminal);
	if (pipes_drain(&foreground->pipes, foreground->leftovers) < 0 && result->exit_code == 0)
		result_fail(result);
	if (result->egress.denied.count > 0 && !can_tell_at_once())
		FOR_EACH_IN(denial, result->egress.denied)
			say("%s", denial->reason);
	if (result->message[0])
		say("%s", result->message);
	FOR_EACH_IN(hint, result->hints) {
		const char *line = hints_line(job_hints(&foreground->run.job), hint);

		if (line)
			say("%s", line);
	}
}
