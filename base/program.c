#include "base/program.h"

#include <spawn.h>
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
