/* Preloaded into a process, this puts its clocks a day ahead at SIGUSR1. */
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t ahead;

static void
leap(int number)
{
	(void)number;
	ahead = 86400;
}

static void __attribute__((constructor)) start(void)
{
	signal(SIGUSR1, leap);
}

int
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
clock_gettime(clockid_t clock, struct timespec *now)
{
	int status = (int)syscall(SYS_clock_gettime, clock, now);

	if (status == 0)
		now->tv_sec += ahead;
	return status;
}
