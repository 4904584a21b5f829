#include "launcher/heritage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/error.h"
#include "plan/wire.h"

static const struct {
	uint32_t flag;
	const char *path, *option;
} namespaces[] = {
	{ CLONE_NEWNET, "/proc/self/ns/net", "--unshare-net" },
	{ CLONE_NEWIPC, "/proc/self/ns/ipc", "--unshare-ipc" },
	{ CLONE_NEWUTS, "/proc/self/ns/uts", "--unshare-uts" },
	{ CLONE_NEWPID, "/proc/self/ns/pid", "--unshare-pid" },
};

void
heritage_init(struct heritage *heritage)
{
	*heritage =
		(struct heritage){ .streams = { -1, -1, -1 }, .umask = umask(0), .interrupt = -1 };
	umask(heritage->umask);
	heritage->nice = getpriority(PRIO_PROCESS, 0);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &heritage->rlimits[resource]);
}

void
heritage_add_process(struct heritage *heritage, int closed)
{
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int fd = 0; fd <= 2; fd++)
		heritage->streams[fd] = closed & (1 << fd) ? -1 : fd;
	for (int number = 1; number < SIGSYS; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			heritage->ignored_signals |= SIGNAL_BIT(number);
		if (sigismember(&blocked, number))
			heritage->blocked_signals |= SIGNAL_BIT(number);
	}
}

int
heritage_add_descriptors(struct heritage *heritage, struct arena *arena)
{
	DIR *listing = opendir("/proc/self/fd");
	const struct dirent *entry;

	if (!listing)
		return error_set(-errno, "Can't open /proc: %m");
	while ((entry = readdir(listing))) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > 2 && fcntl(fd, F_GETFD) == 0)
			*ARENA_APPEND(arena, heritage->numbers) = fd;
	}
	closedir(listing);
	return 0;
}

void
heritage_add_namespaces(struct heritage *heritage)
{
	struct stat status;

	FOR_EACH(kind, namespaces)
		heritage->namespaces[kind - namespaces] =
			stat(kind->path, &status) < 0 ? 0 : status.st_ino;
}

int
heritage_check_namespaces(const struct heritage *heritage, uint32_t unshared)
{
	struct heritage own;

	heritage_add_namespaces(&own);
	FOR_EACH(kind, namespaces)
		if (!(unshared & kind->flag) &&
		    own.namespaces[kind - namespaces] != heritage->namespaces[kind - namespaces])
			return error_set(
				-EPERM,
				"through Osabox's helper the command would share the host's "
				"namespace, which is not its caller's. Add %s.",
				kind->option);
	return 0;
}

/* RLIMIT_NPROC counts something else in the builder's namespace, and may hold `tasks` already. */
static void
take_callers_limits(const struct heritage *heritage)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		const struct rlimit *callers = &heritage->rlimits[resource];
		struct rlimit limit;

		if (resource == RLIMIT_NPROC || getrlimit(resource, &limit) < 0 ||
		    (limit.rlim_max == callers->rlim_max && limit.rlim_cur == callers->rlim_cur))
			continue;
		limit.rlim_max = MIN(limit.rlim_max, callers->rlim_max);
		limit.rlim_cur = MIN(limit.rlim_max, callers->rlim_cur);
		setrlimit(resource, &limit);
	}
	if (heritage->nice > getpriority(PRIO_PROCESS, 0))
		setpriority(PRIO_PROCESS, 0, heritage->nice);
}

void
heritage_apply(const struct heritage *heritage, bool limits)
{
	sigset_t blocked;

	if (limits)
		take_callers_limits(heritage);
	umask(heritage->umask);
	sigemptyset(&blocked);
	for (int number = 1; number < SIGSYS; number++) {
		signal(number, heritage->ignored_signals & SIGNAL_BIT(number) ? SIG_IGN : SIG_DFL);
		if (heritage->blocked_signals & SIGNAL_BIT(number))
			sigaddset(&blocked, number);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

void
wire_heritage(struct wire *wire, struct heritage *heritage)
{
	wire_u64(wire, &heritage->ignored_signals);
	wire_u64(wire, &heritage->blocked_signals);
	wire_u32(wire, &heritage->umask, 0777);
	wire_bytes(wire, &heritage->nice, sizeof(heritage->nice));
	wire_bytes(wire, heritage->rlimits, sizeof(heritage->rlimits));
	wire_bool(wire, &heritage->quiet);
	wire_bool(wire, &heritage->ahead);
	wire_descriptors(wire, &heritage->numbers);
	wire_bytes(wire, heritage->namespaces, sizeof(heritage->namespaces));
}
