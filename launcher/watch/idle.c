#include "launcher/watch/idle.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/program.h"
#include "launcher/watch/processes.h"

#define TIMER_SIGNAL SIGURG /* which does nothing if it comes while it is not blocked */

struct known_process {
	pid_t pid;
	clockid_t clock;
	timer_t timer;
};

struct idle {
	pid_t init;
	int signals;
	struct arena arena;
	struct {
		struct known_process *items;
		size_t count;
	} known;
	uint64_t cpu_ns; /* of all the known processes, when last read */
	size_t timers;   /* so many of them have one */
};

static sigset_t
timer_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, TIMER_SIGNAL);
	return set;
}

int
idle_create(pid_t init, struct idle **idle)
{
	sigset_t set = timer_signals();
	int signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	if (signals < 0)
		return error_set(-errno, "cannot watch the sandbox: %m.");
	*idle = must(malloc(sizeof(**idle)));
	**idle = (struct idle){ .init = init, .signals = signals };
	return 0;
}

/* 0 for a process that has gone. */
static uint64_t
read_clock(const struct known_process *process)
{
	struct timespec time = { 0 };

	clock_gettime(process->clock, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static int
add_process(struct idle *idle, pid_t pid)
{
	struct known_process process = { .pid = pid };

	TRY(-clock_getcpuclockid(pid, &process.clock));
	*ARENA_APPEND(&idle->arena, idle->known) = process;
	idle->cpu_ns += read_clock(&process);
	return 0;
}

static int
add_children(struct idle *idle, pid_t parent)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_LISTING DIR *threads =
		listing_open(AT_FDCWD, arena_printf(&arena, "/proc/%d/task", parent));
	struct program_children children;

	if (!threads)
		return -ESRCH;
	for (const struct dirent *entry; (entry = readdir(threads));) {
		if (entry->d_name[0] == '.')
			continue;
		TRY(program_list_children(&arena,
					  arena_printf(&arena, "%d/task/%s", parent, entry->d_name),
					  &children));
		FOR_EACH_IN(child, children)
			TRY(add_process(idle, *child));
	}
	return 0;
}

/* A clock is read before its process's children are listed, so a later fork shows in that clock. */
static int
list_processes(struct idle *idle)
{
	arena_free(&idle->arena);
	*idle = (struct idle){ .init = idle->init, .signals = idle->signals };
	TRY(add_process(idle, idle->init));
	for (size_t i = 0; i < idle->known.count; i++)
		TRY(add_children(idle, idle->known.items[i].pid));
	return 0;
}

static int
set_timers(struct idle *idle)
{
	const struct itimerspec at_once = { .it_value.tv_nsec = 1 };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = TIMER_SIGNAL };
	sigset_t set = timer_signals();

	FOR_EACH_IN(process, idle->known) {
		if (timer_create(process->clock, &event, &process->timer) < 0)
			return -errno;
		if (idle->timers++ == 0)
			sigprocmask(SIG_BLOCK, &set, NULL);
		if (timer_settime(process->timer, 0, &at_once, NULL) < 0)
			return -errno;
	}
	return 0;
}

bool
idle_check(struct idle *idle)
{
	uint64_t before = idle->cpu_ns;

	idle->cpu_ns = 0;
	FOR_EACH_IN(process, idle->known)
		idle->cpu_ns += read_clock(process);
	if (idle->cpu_ns == before && idle->timers > 0)
		return true;
	/* The known processes have not run. The same sum from a new list shows that they are all.
	 */
	if (idle->cpu_ns == before && list_processes(idle) == 0 && idle->cpu_ns == before &&
	    set_timers(idle) == 0)
		return true;
	idle_end(idle);
	return false;
}

int
idle_fd(const struct idle *idle)
{
	return idle->signals;
}

void
idle_end(struct idle *idle)
{
	sigset_t set = timer_signals();

	while (idle->timers > 0)
		timer_delete(idle->known.items[--idle->timers].timer);
	sigprocmask(SIG_UNBLOCK, &set, NULL); /* this discards those that are pending */
}

void
idle_free(struct idle *idle)
{
	if (!idle)
		return;
	idle_end(idle);
	fd_close(&idle->signals);
	arena_free(&idle->arena);
	free(idle);
}
