#include "base/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

#define CHILDREN_TEXT_MAX (32 << 20) /* every pid that the kernel has, and a space after each */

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
program_list_children(struct arena *arena, const char *thread, struct program_children *children)
{
	AUTO_BUFFER struct buffer text = { .limit = CHILDREN_TEXT_MAX };
	AUTO_CLOSE int fd =
		open(arena_printf(arena, "/proc/%s/children", thread), O_RDONLY | O_CLOEXEC);
	char *next;
	pid_t child;

	*children = (struct program_children){ 0 };
	TRY(fd < 0 ? -errno : buffer_read_all(&text, fd));
	for (next = (char *)buffer_bytes(&text); (child = (pid_t)strtol(next, &next, 10)) > 1;)
		*ARENA_APPEND(arena, *children) = child;
	return 0;
}
