/* Pid 1 around runsc. It passes orders in to osabox-init, and notices out. */
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "launcher/gvisor/gvisor.h"
#include "launcher/native/stages.h"
#include "plan/json.h"

/* The command's pty is the host's, so its signals come to us. */
static const int from_terminal[] = { SIGINT, SIGQUIT, SIGTSTP, SIGWINCH, SIGHUP };

struct keeper {
	struct setup *setup;
	struct notice *ending; /* the run goes on while its kind is NOTICE_NONE */
	pid_t runsc;
	int listener, inner, signals;
	bool started;
};

/*
 * A protected, hidden or read-only path is a mount point, and Linux refuses to remove or rename
 * one only for processes in the mount's own namespace. The gofer is in it. With directfs, the
 * default since 20230522, the sentry changes files itself from another namespace, and succeeds.
 */
#define NO_DIRECTFS "--directfs=false"

/* True only if runsc itself says so. After any other answer it gets the flag, or does not run. */
static bool
predates_directfs(int runsc)
{
	static const char complaint[] = "flag provided but not defined: -directfs\n";
	char answer[sizeof(complaint)] = "";
	AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);
	pid_t child = output < 0 ? -1 : fork();

	if (child == 0) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		fexecve(runsc, (char *[]){ "runsc", NO_DIRECTFS, "--version", NULL },
			(char *[]){ NULL });
		_exit(EXIT_NOT_EXECUTABLE);
	}
	return child > 0 && waitpid(child, NULL, 0) == child &&
	       pread(output, answer, sizeof(answer) - 1, 0) > 0 && same(answer, complaint);
}

static _Noreturn void
become_runsc(const struct setup *setup, int runsc)
{
	char *argv[] = {
		"runsc",
		NO_DIRECTFS,
		"--root=" BUNDLE "/state",
		"--log=" BUNDLE_LOG,
		"--rootless",
		"--ignore-cgroups",
		"--network=none",
		"--host-uds=open",
		"run",
		"--bundle=" BUNDLE,
		"osabox",
		NULL,
	};
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	char **arguments = argv;
	sigset_t none;

	if (predates_directfs(runsc))
		*++arguments = "runsc";
	/* With a terminal, gVisor takes its standard input for all three. */
	for (int fd = 0; fd <= 2; fd++)
		if (setup->terminal >= 0 || setup->heritage.streams[fd] < 0)
			dup2(setup->terminal >= 0 ? setup->terminal : nothing, fd);
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	fexecve(runsc, arguments, (char *[]){ NULL });
	_exit(EXIT_NOT_EXECUTABLE);
}

static int
start(struct keeper *keeper, int runsc)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	FOR_EACH(number, from_terminal)
		sigaddset(&set, *number);
	signal(SIGCHLD, SIG_DFL);
	keeper->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	keeper->runsc = keeper->signals < 0 ? -1 : fork();
	if (keeper->runsc == 0)
		become_runsc(keeper->setup, runsc);
	return keeper->runsc < 0 ? error_set(-errno, "cannot start runsc: %m.") : 0;
}

static void
end(struct keeper *keeper, enum notice_kind kind, int value)
{
	if (keeper->ending->kind == NOTICE_NONE)
		*keeper->ending = (struct notice){ .kind = kind, .value = value };
}

static void
explain_silence(struct keeper *keeper)
{
	AUTO_JSON json_t *line = json_load_file(BUNDLE_LOG, JSON_DISABLE_EOF_CHECK, NULL);
	const char *reason = "it gave no reason";

	json_unpack(line, "{ss}", "msg", &reason);
	error_record(-EIO, "gVisor %s: %s. See `osaboxctl doctor`.",
		     keeper->started ? "ended before the command did" : "did not start", reason);
	end(keeper, NOTICE_REFUSED, -EIO);
}

/* Only init is running yet, and nobody gets a second chance to call. */
static void
accept_init(struct keeper *keeper)
{
	keeper->inner = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC);
	if (keeper->inner >= 0)
		fd_close(&keeper->listener);
}

static int
send_setup(const struct keeper *keeper)
{
	struct setup setup = *keeper->setup;
	uint32_t in_place = 0;

	for (int fd = 0; fd <= 2; fd++) {
		if (setup.heritage.streams[fd] < 0)
			continue;
		setup.heritage.streams[fd] = fd;
		in_place |= setup.terminal < 0 || isatty(fd) ? 1U << fd : 0;
	}
	return inner_send_setup(keeper->inner, &setup, in_place);
}

static int
open_memory_file(void)
{
	static const char name[] = "/memfd:runsc-memory ";
	glob_t found = { 0 };
	int fd = -1;

	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && fd < 0; i++) {
		char target[sizeof(name)] = "";

		if (readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    same(target, name))
			fd = open(found.gl_pathv[i], O_PATH | O_CLOEXEC);
	}
	globfree(&found);
	return fd;
}

/* What the watch needs, where no cgroup counts the memory. */
static int
open_view(struct setup *setup)
{
	setup->fds[NOTICE_FD_PROC] = open("/proc", O_RDONLY | O_CLOEXEC);
	if (setup->has_cgroup)
		return 0;
	setup->fds[NOTICE_FD_MEMORY] = open_memory_file();
	if (setup->fds[NOTICE_FD_MEMORY] < 0)
		return error_set(-ENOTSUP, "cannot watch the memory of this version of gVisor. "
					   "Give Osabox a cgroup: see `osaboxctl doctor`.");
	return 0;
}

static int
announce(struct keeper *keeper)
{
	keeper->started = true;
	return init_tell_started(keeper->setup);
}

/* Returns false if none was waiting. */
static bool
hear_init(struct keeper *keeper)
{
	struct notice notice = { 0 };
	ssize_t length =
		message_receive(keeper->inner, &notice, sizeof(notice), NULL, MSG_DONTWAIT);
	int status = 0;

	notice.text[sizeof(notice.text) - 1] = '\0';
	if (length <= 0 && length != -EAGAIN && length != -ECONNRESET)
		fd_close(&keeper->inner);
	else if (notice.kind == NOTICE_GREETING && !keeper->started)
		status = open_view(keeper->setup) ?: send_setup(keeper);
	else if (notice.kind == NOTICE_STARTED && !keeper->started)
		status = announce(keeper);
	else if (notice.kind == NOTICE_STOPPED)
		send(keeper->setup->channel, &notice, offsetof(struct notice, text), MSG_DONTWAIT);
	else if (notice.kind >= NOTICE_REFUSED && notice.kind <= NOTICE_TIMED_OUT)
		*keeper->ending = notice;
	if (status < 0)
		end(keeper, NOTICE_REFUSED, status);
	return length > 0 || length == -ECONNRESET;
}

static void
tell_init(const struct keeper *keeper, struct order order)
{
	send(keeper->inner, &order, sizeof(order), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void
hear_supervisor(struct keeper *keeper)
{
	struct order order;

	if (message_receive(keeper->setup->channel, &order, sizeof(order), NULL, 0) !=
		    sizeof(order) ||
	    order.kind == ORDER_CANCEL)
		end(keeper, NOTICE_EXITED, SIGKILL);
	else
		tell_init(keeper, order);
}

static void
hear_signals(struct keeper *keeper)
{
	struct signalfd_siginfo info;
	pid_t pid;

	while (read(keeper->signals, &info, sizeof(info)) == sizeof(info))
		if (info.ssi_signo != SIGCHLD)
			tell_init(keeper, (struct order){ info.ssi_signo == SIGHUP
								  ? ORDER_SIGNAL_GROUP
								  : ORDER_SIGNAL_FOREGROUND,
							  (int)info.ssi_signo });
	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) {
		if (pid != keeper->runsc)
			continue;
		while (keeper->ending->kind == NOTICE_NONE && hear_init(keeper))
			;
		explain_silence(keeper);
	}
}

static void
turn(struct keeper *keeper)
{
	struct pollfd waits[] = {
		{ .fd = keeper->listener, .events = POLLIN },
		{ .fd = keeper->inner, .events = POLLIN },
		{ .fd = keeper->setup->channel, .events = POLLIN },
		{ .fd = keeper->signals, .events = POLLIN },
	};

	poll(waits, COUNT_OF(waits), clock_timeout(keeper->setup->deadline));
	if (waits[0].revents)
		accept_init(keeper);
	if (waits[1].revents)
		hear_init(keeper);
	if (waits[2].revents)
		hear_supervisor(keeper);
	if (waits[3].revents)
		hear_signals(keeper);
	if (clock_now_ms() >= keeper->setup->deadline)
		end(keeper, NOTICE_TIMED_OUT, SIGKILL);
}

void
keeper_run(struct setup *setup, int runsc, int listener, struct notice *ending)
{
	struct keeper keeper = { setup, ending, .listener = listener, .inner = -1 };
	int status = start(&keeper, runsc);

	ending->kind = NOTICE_NONE;
	if (status < 0)
		end(&keeper, NOTICE_REFUSED, status);
	while (ending->kind == NOTICE_NONE)
		turn(&keeper);
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		;
	reaper_add_usage(ending);
	if (pipes_drain() < 0 && ending->kind == NOTICE_EXITED)
		*ending = (struct notice){ .kind = NOTICE_FAILED, .value = EXIT_REFUSED };
}
