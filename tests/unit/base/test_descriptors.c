/* base/fd.h, base/message.h and path_make_directory() */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/fd.h"
#include "base/message.h"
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

static void
messages_carry_descriptors(void **state UNUSED)
{
	struct message_fds received = { 0 }, sent = { .count = 1 };
	int pair[2], ends[2];
	char text[8] = "";

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair), 0);
	assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
	sent.items[0] = ends[1];
	assert_int_equal(message_send(pair[0], "one", 3, &sent), 0);
	assert_int_equal(message_send(pair[0], "two", 3, &sent), 0);
	assert_int_equal(message_send(pair[0], "far too long", 12, NULL), 0);
	message_fds_close(&sent);

	assert_int_equal(message_receive(pair[1], text, sizeof(text), &received, 0), 3);
	assert_string_equal(text, "one");
	assert_int_equal(received.count, 1);
	assert_int_equal(fcntl(received.items[0], F_GETFD), FD_CLOEXEC);
	assert_int_equal(message_receive(pair[1], text, sizeof(text), NULL, 0), -EMSGSIZE);
	assert_int_equal(message_receive(pair[1], text, sizeof(text), NULL, 0), -EMSGSIZE);

	/* The pipe ends only if the descriptor that nobody wanted was closed too. */
	assert_int_equal(read(ends[0], text, 1), -1);
	message_fds_close(&received);
	assert_int_equal(read(ends[0], text, 1), 0);

	fd_close(&pair[0]);
	assert_int_equal(message_receive(pair[1], text, sizeof(text), NULL, 0), 0);
	assert_int_equal(message_send(pair[1], "x", 1, NULL), -EPIPE);
	fd_close(&pair[1]);
	fd_close(&ends[0]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_and_directories),
		cmocka_unit_test(the_table_of_descriptors),
		cmocka_unit_test(messages_carry_descriptors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
