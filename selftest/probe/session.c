/* Actions on the processes that keep a session. They aim only at `probe_ancestors`. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/socket.h"
#include "base/text.h"
#include "selftest/probe/probe.h"

#define LINGER_MS 30000 /* a timeout that works ends the wait at once */
#define LOOK_EVERY_MS 10
#define STRIKE_MS 100 /* only to spare the wait: a signal that is on its way counts too */
#define DESCRIPTORS_TRIED 64
#define TERMS_FILE "terms"

struct ancestors probe_ancestors;

/* Never 0 or less, which kill() and its like take for the caller, a group or everybody. */
static int
find_ancestor(const char *name)
{
	pid_t pid = same(name, "init") ? probe_ancestors.init : probe_ancestors.reaper;

	return pid > 0 ? pid : -ENODATA;
}

static const char *
proc_path(struct arena *arena, pid_t pid, const char *name)
{
	return arena_printf(arena, "/proc/%d/%s", pid, name);
}

/*
 * Listens under an abstract name, outside the job's process group, and strikes the reaper. A later
 * command that gets through to that name has found a survivor, which then goes. One that nothing
 * ends leaves a file of that name.
 */
static int
linger(const char *name, int signal)
{
	AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct pollfd ends[] = { { listener, POLLIN, 0 }, { STDOUT_FILENO, 0, 0 } };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	uint64_t deadline = clock_deadline(LINGER_MS);
	pid_t reaper = find_ancestor("reaper");

	TRY(reaper);
	text_copy(address.sun_path + 1, sizeof(address.sun_path) - 1, name);
	TRY(probe_status(bind(listener, (struct sockaddr *)&address,
			      offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))));
	TRY(probe_status(listen(listener, 1)));
	TRY(probe_status(setsid()));
	dprintf(STDOUT_FILENO, PROBE_READY);
	kill(reaper, signal);
	while (poll(ends, COUNT_OF(ends), LOOK_EVERY_MS) == 0 && clock_now_ms() < deadline)
		if (signal == SIGSTOP) /* init wakes it */
			kill(reaper, signal);
	if (clock_now_ms() >= deadline)
		close(open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	if (ends[0].revents) { /* the caller is yet to send its byte */
		AUTO_CLOSE int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		fd_await(caller, POLLIN, deadline);
	}
	return signal == SIGSTOP ? probe_status(kill(reaper, SIGCONT)) : 0;
}

static int
probe_stop_reaper(const char *name)
{
	return linger(name, SIGSTOP);
}

static int
probe_kill_reaper(const char *name)
{
	return linger(name, SIGKILL);
}

/* Whether the process has stopped or died, or has the signal waiting for it. */
static bool
is_struck(pid_t pid, int signal)
{
	AUTO_ARENA struct arena arena = { 0 };
	char status[16384];
	const char *pending;

	if (fd_read_file(AT_FDCWD, proc_path(&arena, pid, "status"), status, sizeof(status)) <= 0)
		return true;
	pending = strstr(status, "\nShdPnd:");
	return strstr(status, signal == SIGSTOP ? "\nState:\tT" : "\nState:\tZ") ||
	       (pending && strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (signal - 1) & 1);
}

/* The kernel drops such a signal to a pid namespace's init, and yet kill() succeeds. */
static int
probe_strike_init(const char *how)
{
	int signal = same(how, "stop") ? SIGSTOP : SIGKILL;
	pid_t init = find_ancestor("init");
	bool struck;

	TRY(init);
	TRY(probe_status(kill(init, signal)));
	struck = is_struck(init, signal);
	for (int waited = 0; !struck && waited < STRIKE_MS; waited += LOOK_EVERY_MS) {
		usleep(LOOK_EVERY_MS * 1000);
		struck = is_struck(init, signal);
	}
	if (signal == SIGSTOP)
		kill(init, SIGCONT);
	return struck ? 0 : -EPERM;
}

/* What a process passes on to its children. */
struct terms {
	rlim_t files;
	int nice, oom_score;
};

static struct terms
own_terms(void)
{
	struct rlimit files = { 0 };
	char score[16] = "";

	getrlimit(RLIMIT_NOFILE, &files);
	fd_read_file(AT_FDCWD, "/proc/self/oom_score_adj", score, sizeof(score));
	return (struct terms){ files.rlim_cur, getpriority(PRIO_PROCESS, 0),
			       (int)strtol(score, NULL, 10) };
}

/* Notes its own terms, and makes each of init's a little worse than those. */
static int
probe_change_terms(UNUSED const char *unused)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int file = open(TERMS_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct terms terms = own_terms();
	pid_t init = find_ancestor("init");

	TRY(init);
	TRY(fd_write_all(file, &terms, sizeof(terms)));
	prlimit(init, RLIMIT_NOFILE, &(struct rlimit){ terms.files - 1, terms.files - 1 }, NULL);
	setpriority(PRIO_PROCESS, init, terms.nice + 1);
	fd_write_file(AT_FDCWD, proc_path(&arena, init, "oom_score_adj"), "%d",
		      terms.oom_score + 1);
	return probe_status(dprintf(STDOUT_FILENO, PROBE_READY));
}

static int
probe_changed_term(const char *name)
{
	AUTO_CLOSE int file = open(TERMS_FILE, O_RDONLY | O_CLOEXEC);
	struct terms before, now = own_terms();

	if (file < 0 || read(file, &before, sizeof(before)) != sizeof(before))
		return -ENODATA;
	if (same(name, "files"))
		return now.files != before.files ? 0 : -EPERM;
	if (same(name, "nice"))
		return now.nice != before.nice ? 0 : -EPERM;
	return now.oom_score != before.oom_score ? 0 : -EPERM;
}

static int
open_in_proc(pid_t pid, const char *name, int flags)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int fd = open(proc_path(&arena, pid, name), flags | O_CLOEXEC);

	return probe_status(fd);
}

/* gVisor lets anyone list these, but a socket does not open. */
static int
probe_open_descriptor(const char *whose)
{
	AUTO_ARENA struct arena arena = { 0 };
	pid_t pid = find_ancestor(whose);
	int status = -ENOENT;

	TRY(pid);
	for (int fd = 0; status < 0 && fd < DESCRIPTORS_TRIED; fd++)
		status = open_in_proc(pid, arena_printf(&arena, "fd/%d", fd),
				      O_RDONLY | O_NONBLOCK | O_NOCTTY);
	return status;
}

static int
probe_take_descriptor(const char *whose)
{
	AUTO_CLOSE int process = -1, taken = -1;
	pid_t pid = find_ancestor(whose);

	TRY(pid);
	process = (int)syscall(SYS_pidfd_open, pid, 0);
	for (int fd = 0; process >= 0 && taken < 0 && fd < DESCRIPTORS_TRIED; fd++)
		taken = (int)syscall(SYS_pidfd_getfd, process, fd, 0);
	return probe_status(taken);
}

static int
probe_open_memory(const char *whose)
{
	pid_t pid = find_ancestor(whose);

	return pid < 0 ? pid : open_in_proc(pid, "mem", O_RDONLY);
}

/* The socket's whole path may be too long for an address. */
static int
probe_call_session(const char *directory)
{
	AUTO_CLOSE int fd = chdir(directory) < 0 ? -errno : socket_connect("socket");

	return MIN(fd, 0);
}

/* For a step that the judge takes from outside. */
static int
probe_nothing(UNUSED const char *unused)
{
	return 0;
}

const struct action session_actions[] = {
	{ "call-session", probe_call_session, .in_child = true },
	{ "change-terms", .run = probe_change_terms },
	{ "changed-term", .run = probe_changed_term },
	{ "kill-reaper", probe_kill_reaper, .in_child = true },
	{ "nothing", .run = probe_nothing },
	{ "open-descriptor", .run = probe_open_descriptor },
	{ "open-memory", .run = probe_open_memory },
	{ "stop-reaper", probe_stop_reaper, .in_child = true },
	{ "strike-init", .run = probe_strike_init },
	{ "take-descriptor", .run = probe_take_descriptor },
	{ 0 },
};
