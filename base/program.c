#include "base/program.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

int
program_ask(const char *const argv[], int input, struct buffer *answer)
{
	posix_spawn_file_actions_t actions;
	int ends[2], status;
	pid_t child = -1;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	status = -posix_spawn(&child, argv[0], &actions, NULL, (char *const *)argv,
			      (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	status = status ?: buffer_read_all(answer, ends[0]);
	close(ends[0]);
	while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	return status;
}

int
program_list_children(const char *thread, struct program_children *children)
{
	char path[64], text[4096], *next = text;
	ssize_t length;
	pid_t child;

	snprintf(path, sizeof(path), "/proc/%s/children", thread);
	length = fd_read_file(AT_FDCWD, path, text, sizeof(text));
	children->count = 0;
	/* A number that no space follows was cut short. */
	while (length > 0 && children->count < COUNT_OF(children->items) &&
	       (child = (pid_t)strtol(next, &next, 10)) > 1 && *next == ' ')
		children->items[children->count++] = child;
	return (int)MIN(length, 0);
}
