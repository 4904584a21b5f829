/* base/program.h */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/program.h"

/* The kernel gives the list a page at a time, and these fill more than one. */
#define CHILDREN 1200

static void
every_child_is_listed_in_order(UNUSED void **state)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct program_children children;
	pid_t started[CHILDREN];

	FOR_EACH(child, started) {
		*child = fork();
		if (*child == 0)
			_exit(0);
		assert_true(*child > 0);
	}
	assert_int_equal(program_list_children(&arena, "thread-self", &children), 0);
	assert_int_equal(children.count, CHILDREN);
	assert_memory_equal(children.items, started, sizeof(started));

	FOR_EACH(child, started)
		assert_int_equal(waitpid(*child, NULL, 0), *child);
	assert_int_equal(program_list_children(&arena, "thread-self", &children), 0);
	assert_int_equal(children.count, 0);
	assert_int_equal(program_list_children(&arena, "0", &children), -ENOENT);
}

static void
a_program_gets_only_what_it_is_given(UNUSED void **state)
{
	const char *argv[] = { "/bin/sh", "-c",
			       "test -e /dev/fd/40 || echo $GIVEN$HOME >&3; kill -TERM $$", NULL };
	int ends[2], stray = fcntl(STDERR_FILENO, F_DUPFD, 40);
	char text[16] = "";
	sigset_t blocked;
	pid_t child;

	assert_int_equal(stray, 40);
	assert_int_equal(pipe(ends), 0);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	child = program_start(&(struct program){ argv, (char *[]){ "GIVEN=yes", NULL },
						 .fds = { -1, -1, -1, ends[1] }, .extra_fds = 1,
						 .own_session = true });
	sigprocmask(SIG_UNBLOCK, &blocked, NULL);
	close(ends[1]);
	assert_int_equal(getsid(child), child);
	assert_int_equal(program_wait(child), SIGTERM);
	assert_int_equal(read(ends[0], text, sizeof(text) - 1), 4);
	assert_string_equal(text, "yes\n");
	close(ends[0]);
	close(stray);
}

static void
a_missing_program_leaves_no_child(UNUSED void **state)
{
	const char *argv[] = { "/nonexistent", NULL };

	assert_int_equal(program_start(&(struct program){ argv, .fds = { -1, -1, -1 } }), -ENOENT);
	assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_child_is_listed_in_order),
		cmocka_unit_test(a_program_gets_only_what_it_is_given),
		cmocka_unit_test(a_missing_program_leaves_no_child),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
