/* base/program.h */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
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

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_child_is_listed_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
