/* Pid 1 around runsc. It passes requests in to osabox-init, and reports out. */
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/pipes.h"
#include "base/program.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/reaper.h"
#include "launcher/init/stages.h"
#include "plan/json.h"

/*
 * A protected, hidden or read-only path is a mount point, and Linux refuses to remove or rename
 * one only for processes in the mount's own namespace. The gofer is in it. With directfs, the
 * default since 20230522, the sentry changes files itself from another namespace, and succeeds.
 */
#define NO_DIRECTFS "--directfs=false"

/* The command's pty is the host's, so its signals come to us. */
static const int from_terminal[] = { SIGINT, SIGQUIT, SIGTSTP, SIGWINCH, SIGHUP };

struct outer {
	struct setup *setup;
	struct ending *ending;
	struct message report; /* from inside, as far as it has come */
	struct pipes pipes;
	pid_t runsc;
	int listener, inner, signals;
	bool ready, started, ended;
};

/* True only if runsc itself says so. After any other answer it gets the flag, or does not run. */
static bool
predates_directfs(int runsc)
{
	static const char complaint[] = "flag provided but not defined: -directfs\n";
	char answer[sizeof(complaint)] = "";
	AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);

	program_wait(program_start(&(struct program){
		.argv = (const char *[]){ "runsc", NO_DIRECTFS, "--version", NULL },
		.file = runsc,
		.fds = { -1, output, output },
	}));
	return pread(output, answer, sizeof(answer) - 1, 0) > 0 && same(answer, complaint);
}

static int
start_runsc(struct outer *outer, int runsc)
{
	const char *argv[] = {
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
	int terminal = outer->setup->terminal;
	struct program program = { argv, .file = runsc, .fds = { terminal, terminal, terminal },
				   .own_session = true };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	FOR_EACH(number, from_terminal)
		sigaddset(&set, *number);
	signal(SIGCHLD, SIG_DFL);
	if (predates_directfs(runsc)) {
		argv[1] = argv[0];
		program.argv++;
	}
	outer->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	outer->runsc = outer->signals < 0 ? -errno : program_start(&program);
	return outer->runsc < 0 ? error_set(outer->runsc, "cannot start runsc: %m.") : 0;
}

static void
kill_command(struct outer *outer, enum end_cause cause)
{
	if (!outer->ended)
		*outer->ending = (struct ending){ cause, .status = SIGKILL };
	outer->ended = true;
}

static int
explain_silence(const struct outer *outer)
{
	AUTO_JSON json_t *line = json_load_file(BUNDLE_LOG, JSON_DISABLE_EOF_CHECK, NULL);
	const char *reason = "it gave no reason";

	json_unpack(line, "{ss}", "msg", &reason);
	return error_set(-EIO, "gVisor %s: %s. See `osaboxctl doctor`.",
			 outer->started ? "ended before the command did" : "did not start", reason);
}

/* Only init is running yet, and nobody gets a second chance to call. */
static void
accept_init(struct outer *outer)
{
	outer->inner = accept4(outer->listener, NULL, NULL, SOCK_CLOEXEC);
	if (outer->inner >= 0)
		fd_close(&outer->listener);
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
	setup->fds[SANDBOX_FD_PROC] = open("/proc", O_RDONLY | O_CLOEXEC);
	if (setup->has_cgroup)
		return 0;
	setup->fds[SANDBOX_FD_MEMORY] = open_memory_file();
	if (setup->fds[SANDBOX_FD_MEMORY] < 0)
		return error_set(-ENOTSUP, "cannot watch the memory of this version of gVisor. "
					   "Give Osabox a cgroup: see `osaboxctl doctor`.");
	return 0;
}

/*
 * gVisor reads and writes a file from offset 0, so it gets a pipe in place of one. And it knows a
 * terminal only as the one that it was started with.
 */
static int
pass_command(struct outer *outer)
{
	struct setup *setup = outer->setup;
	struct inherited inherited;
	int status;

	TRY(init_await_command(setup));
	if (setup->plan->kept)
		return request_exec(outer->inner, &setup->command, &setup->inherited);
	TRY(streams_take(setup));
	TRY(init_warn(setup));
	TRY(streams_replace_terminal(setup));
	inherited = setup->inherited;
	TRY(pipes_interpose(&outer->pipes, setup->inherited.streams, false, inherited.streams));
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		if (!isatty(fd))
			continue;
		fd_close(&inherited.streams[fd]);
		inherited.on_terminal |= 1U << fd;
	}
	status = request_exec(outer->inner, &setup->command, &inherited);
	FOR_EACH(stream, inherited.streams)
		fd_close(stream);
	return status;
}

/* What comes from inside is not trusted to come in order. */
static int
pass_report(struct outer *outer, enum report_type type, const struct report_fields *report)
{
	struct setup *setup = outer->setup;

	if (type == REPORT_WAITING && !outer->ready)
		return init_send_setup(outer->inner, setup);
	if (type == REPORT_READY && !outer->ready) {
		outer->ready = true;
		TRY(open_view(setup));
		TRY(init_report_ready(setup));
		return pass_command(outer);
	}
	if (type == REPORT_STARTED && outer->ready && !outer->started) {
		outer->started = true;
		return init_report_started(setup);
	}
	if (type == REPORT_REFUSED)
		return error_set(report->code, "%s", report->ending.text);
	if (type == REPORT_STOPPED && fd_await(setup->channel, POLLOUT, 0))
		channel_send(setup->channel, &launcher_reports, REPORT_STOPPED, NULL, NULL);
	if (type == REPORT_ENDED) {
		*outer->ending = report->ending;
		outer->ended = true;
	}
	return 0;
}

/* Returns 1 if it has heard a report, and 0 if none was waiting. */
static int
hear_inner(struct outer *outer)
{
	struct report_fields report = { 0 };
	int status = channel_receive(outer->inner, &launcher_reports, &outer->report, &report, 0);
	enum report_type type = outer->report.type;

	if (status == -EAGAIN)
		return 0;
	message_free(&outer->report);
	if (status < 0) {
		fd_close(&outer->inner);
		return 0;
	}
	TRY(pass_report(outer, type, &report));
	return 1;
}

static void
hear_supervisor(struct outer *outer)
{
	AUTO_MESSAGE struct message message = { 0 };
	struct request_fields request = { 0 };

	if (channel_receive(outer->setup->channel, &launcher_requests, &message, &request,
			    CLOCK_NEVER) < 0 ||
	    message.type == REQUEST_CANCEL)
		kill_command(outer, END_BY_ITSELF);
	else if (fd_await(outer->inner, POLLOUT, 0))
		request_control(outer->inner, message.type, request.value);
}

static int
hear_signals(struct outer *outer)
{
	struct signalfd_siginfo info;
	pid_t pid;
	int heard = 1;

	while (read(outer->signals, &info, sizeof(info)) == sizeof(info))
		if (info.ssi_signo != SIGCHLD && outer->started &&
		    fd_await(outer->inner, POLLOUT, 0))
			request_control(outer->inner,
					info.ssi_signo == SIGHUP ? REQUEST_SIGNAL_GROUP
								 : REQUEST_SIGNAL_FOREGROUND,
					info.ssi_signo);
	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0 && pid != outer->runsc)
		;
	if (pid != outer->runsc)
		return 0;
	while (!outer->ended && heard)
		TRY(heard = hear_inner(outer));
	return outer->ended ? 0 : explain_silence(outer);
}

static int
turn(struct outer *outer)
{
	struct pollfd waits[] = {
		{ .fd = outer->listener, .events = POLLIN },
		{ .fd = outer->setup->channel, .events = POLLIN },
		{ .fd = outer->inner, .events = POLLIN },
		{ .fd = outer->signals, .events = POLLIN },
	};

	poll(waits, COUNT_OF(waits), clock_timeout(outer->setup->deadline));
	if (waits[0].revents)
		accept_init(outer);
	if (waits[1].revents)
		hear_supervisor(outer);
	if (waits[2].revents && !outer->ended)
		TRY(hear_inner(outer));
	if (waits[3].revents)
		TRY(hear_signals(outer));
	if (clock_now_ms() >= outer->setup->deadline)
		kill_command(outer, END_TIMEOUT);
	return 0;
}

int
gvisor_relay_run(struct setup *setup, int runsc, int listener, struct ending *ending)
{
	struct outer outer = { setup, ending, .listener = listener, .inner = -1 };
	int status = start_runsc(&outer, runsc);

	while (status >= 0 && !outer.ended)
		status = turn(&outer);
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		;
	reaper_add_usage(ending);
	if ((pipes_drain(&outer.pipes, (int[2]){ 0 }) < 0 && ending->cause == END_BY_ITSELF) ||
	    status < 0)
		ending_fail(ending, EXIT_REFUSED);
	return outer.started ? 0 : status;
}
