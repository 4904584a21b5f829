#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/watch/idle.h"

#define WAIT_MAX_MS 30000

static struct idle *idle;
static pid_t child;

/* The child is stopped, and spins when it is continued. */
static int
set_up(UNUSED void **state)
{
	child = fork();
	if (child == 0) {
		uint64_t end = clock_deadline(WAIT_MAX_MS);

		raise(SIGSTOP);
		while (clock_now_ms() < end)
			;
		_exit(0);
	}
	return child < 0 || waitpid(child, NULL, WUNTRACED) < 0 ? -1 : idle_create(child, &idle);
}

static int
tear_down(UNUSED void **state)
{
	idle_free(idle);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	return 0;
}

static void
await_idleness(void)
{
	uint64_t end = clock_deadline(WAIT_MAX_MS);

	while (!idle_check(idle))
		assert_true(clock_now_ms() < end);
}

static void
a_process_that_runs_again_is_told_of_unasked(UNUSED void **state)
{
	await_idleness();
	assert_false(fd_await(idle_fd(idle), POLLIN, 0));
	kill(child, SIGCONT);
	assert_true(fd_await(idle_fd(idle), POLLIN, clock_deadline(WAIT_MAX_MS)));
	assert_false(idle_check(idle));
	assert_false(fd_await(idle_fd(idle), POLLIN, 0));
}

static void
what_cannot_be_listed_is_never_idle(UNUSED void **state)
{
	struct idle *unknown;

	assert_int_equal(idle_create(INT32_MAX >> 4, &unknown), 0); /* above any pid_max */
	for (int i = 0; i < 3; i++)
		assert_false(idle_check(unknown));
	idle_free(unknown);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_process_that_runs_again_is_told_of_unasked),
		TEST(what_cannot_be_listed_is_never_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
