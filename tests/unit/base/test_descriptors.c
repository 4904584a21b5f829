/* base/fd.h and path_make_directory() */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/fd.h"
#include "base/path.h"

static bool
is_open(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

/* For what would close the test's own descriptors. */
static void
assert_true_in_child(bool (*check)(void))
{
	pid_t child = fork();
	int status = -1;

	if (child == 0)
		_exit(!check());
	waitpid(child, &status, 0);
	assert_int_equal(status, 0);
}

static void
files_and_directories(void **state UNUSED)
{
	AUTO_ARENA struct arena arena = { 0 };
	char top[] = "/tmp/osabox-test-XXXXXX", text[4];
	const char *deep = arena_printf(&arena, "%s/a//b/", mkdtemp(top));
	AUTO_CLOSE int directory = path_make_directory(deep, 0700);
	AUTO_CLOSE int file = fd_open(directory, "file", O_CREAT | O_WRONLY, 0600, RESOLVE_BENEATH);
	struct stat status;

	assert_int_equal(fstat(directory, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0700);
	assert_int_equal(fcntl(file, F_GETFD), FD_CLOEXEC);
	assert_int_equal(fd_open(directory, "..", O_RDONLY, 0, RESOLVE_BENEATH), -EXDEV);
	assert_int_equal(path_make_directory(arena_printf(&arena, "%sfile/c", deep), 0700),
			 -ENOTDIR);

	assert_int_equal(fd_write_file(directory, "file", "%d", 12345), 0);
	assert_int_equal(fd_write_file(directory, "file", "%999d", 1), -EMSGSIZE);
	assert_int_equal(fd_write_file(directory, "missing", "1"), -ENOENT);
	assert_int_equal(fd_read_file(directory, "file", text, sizeof(text)), 3);
	assert_string_equal(text, "123");

	unlinkat(directory, "file", 0);
	rmdir(deep);
	rmdir(arena_printf(&arena, "%s/a", top));
	assert_int_equal(rmdir(top), 0);
}

static bool
keeps_only_the_listed(void)
{
	static const int keep[] = { 9, -1, 3, 1, 8 };

	for (int fd = 3; fd <= 12; fd++)
		dup2(STDERR_FILENO, fd);
	if (fd_close_others(keep, COUNT_OF(keep)) < 0)
		return false;
	for (int fd = 1; fd <= 12; fd++)
		if (is_open(fd) != (fd <= 3 || fd == 8 || fd == 9))
			return false;
	return true;
}

static bool
parks_the_closed(void)
{
	close(STDIN_FILENO);
	close(STDERR_FILENO);
	return fd_reserve_standard() == (1 | 4) && is_open(STDIN_FILENO) && is_open(STDERR_FILENO);
}

static void
the_table_of_descriptors(void **state UNUSED)
{
	assert_true_in_child(keeps_only_the_listed);
	assert_true_in_child(parks_the_closed);
}

static bool
holds(int fd, char wanted)
{
	char got;

	return fcntl(fd, F_GETFD) == 0 && read(fd, &got, 1) == 1 && got == wanted;
}

static bool
swaps_two_and_fills_a_gap(void)
{
	int a[2], b[2];

	if (pipe2(a, O_CLOEXEC) < 0 || pipe2(b, O_CLOEXEC) < 0 || write(a[1], "a", 1) != 1 ||
	    write(b[1], "b", 1) != 1)
		return false;
	return fd_arrange((int[]){ a[0], b[0], -1 }, (int[]){ b[0], a[0], 40 }, 3) == 0 &&
	       holds(b[0], 'a') && holds(a[0], 'b') && read(40, &(char){ 0 }, 1) == 0 &&
	       !is_open(41) && fd_arrange((int[]){ 41 }, NULL, 1) == -EBADF;
}

static void
descriptors_are_arranged(void **state UNUSED)
{
	assert_true_in_child(swaps_two_and_fills_a_gap);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_and_directories),
		cmocka_unit_test(the_table_of_descriptors),
		cmocka_unit_test(descriptors_are_arranged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
