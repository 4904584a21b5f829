#include "launcher/inherited.h"

#include <signal.h>
#include <sys/stat.h>

void
inherited_init(struct inherited *inherited)
{
	*inherited = (struct inherited){ .streams = { -1, -1, -1 }, .umask = umask(0) };
	umask(inherited->umask);
	inherited->nice = getpriority(PRIO_PROCESS, 0);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &inherited->rlimits[resource]);
}

void
inherited_add_process(struct inherited *inherited, int closed)
{
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int fd = 0; fd <= 2; fd++)
		inherited->streams[fd] = closed & (1 << fd) ? -1 : fd;
	for (int number = 1; number < SIGSYS; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			inherited->ignored_signals |= SIGNAL_BIT(number);
		if (sigismember(&blocked, number))
			inherited->blocked_signals |= SIGNAL_BIT(number);
	}
}

/* RLIMIT_NPROC counts something else in the builder's namespace, and may hold `tasks` already. */
static void
take_callers_limits(const struct inherited *inherited)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		const struct rlimit *callers = &inherited->rlimits[resource];
		struct rlimit limit;

		if (resource == RLIMIT_NPROC || getrlimit(resource, &limit) < 0 ||
		    (limit.rlim_max == callers->rlim_max && limit.rlim_cur == callers->rlim_cur))
			continue;
		limit.rlim_max = MIN(limit.rlim_max, callers->rlim_max);
		limit.rlim_cur = MIN(limit.rlim_max, callers->rlim_cur);
		setrlimit(resource, &limit);
	}
	if (inherited->nice > getpriority(PRIO_PROCESS, 0))
		setpriority(PRIO_PROCESS, 0, inherited->nice);
}

void
inherited_apply(const struct inherited *inherited, bool limits)
{
	sigset_t blocked;

	if (limits)
		take_callers_limits(inherited);
	umask(inherited->umask);
	sigemptyset(&blocked);
	for (int number = 1; number < SIGSYS; number++) {
		signal(number, inherited->ignored_signals & SIGNAL_BIT(number) ? SIG_IGN : SIG_DFL);
		if (inherited->blocked_signals & SIGNAL_BIT(number))
			sigaddset(&blocked, number);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

void
wire_inherited(struct wire *wire, struct inherited *inherited)
{
	wire_u64(wire, &inherited->ignored_signals);
	wire_u64(wire, &inherited->blocked_signals);
	wire_u32(wire, &inherited->umask, 0777);
	wire_int(wire, &inherited->nice);
	FOR_EACH(limit, inherited->rlimits) {
		wire_u64(wire, &limit->rlim_cur);
		wire_u64(wire, &limit->rlim_max);
	}
	wire_bool(wire, &inherited->quiet);
	wire_u32(wire, &inherited->rows, UINT16_MAX);
	wire_u32(wire, &inherited->columns, UINT16_MAX);
	wire_u32(wire, &inherited->on_terminal, (1 << STREAM_COUNT) - 1);
}
