/*
 * --die-with-parent, for this process; the engine ties the sandbox to it in turn.
 *
 * The kernel sends the death signal when the thread that started us ends, though its process may
 * live on. So the signal is one that can be caught, and getppid() says whether it is meant.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bwrap/options/bwrap.h"

static pid_t self, parent;

void
parent_note(void)
{
	self = getpid();
	parent = getppid();
}

/* Forked children inherit the handler, and have other parents. */
static void
die_if_orphaned(UNUSED int number)
{
	if (getpid() == self && getppid() != parent)
		kill(self, SIGKILL);
}

/* The command inherits what is blocked or ignored, so prefer a signal that is neither. */
static int
spare_signal(void)
{
	struct sigaction action;
	sigset_t blocked;

	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int number = SIGRTMAX; number > SIGRTMIN; number--)
		if (!sigismember(&blocked, number) && sigaction(number, NULL, &action) == 0 &&
		    action.sa_handler == SIG_DFL)
			return number;
	return SIGRTMIN;
}

static int
catch_spare_signal(void)
{
	struct sigaction action = { .sa_handler = die_if_orphaned, .sa_flags = SA_RESTART };
	int number = spare_signal();
	sigset_t set;

	sigaction(number, &action, NULL);
	sigemptyset(&set);
	sigaddset(&set, number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	return number;
}

int
parent_tie(void)
{
	static bool tied;

	if (tied)
		return 0;
	/* A parent outside our pid namespace reads as 0, and so does the one that follows it. */
	if (prctl(PR_SET_PDEATHSIG, parent ? catch_spare_signal() : SIGKILL) < 0)
		return error_set(-errno, "Can't tie --die-with-parent to the parent: %m");
	tied = true;
	die_if_orphaned(0);
	return 0;
}
