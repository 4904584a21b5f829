#include "base/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"
#include "base/text.h"

#define CHILDREN_TEXT_MAX (32 << 20) /* every pid that the kernel has, and a space after each */

/* In the child of vfork(). It returns only if it fails. */
static int
become(struct program *program)
{
	size_t count = STDERR_FILENO + 1 + program->extra_fds;
	char *const *environment = program->environment ? program->environment : (char *[]){ NULL };
	sigset_t none;

	TRY(fd_arrange(program->fds, NULL, count));
	sigemptyset(&none);
	if ((!program->keeps_fds && close_range(count, ~0U, CLOSE_RANGE_CLOEXEC) < 0) ||
	    (program->directory && chdir(program->directory) < 0) ||
	    (program->own_session && setsid() < 0))
		return -errno;
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (program->file)
		fexecve(program->file, (char *const *)program->argv, environment);
	else
		execve(program->path ? program->path : program->argv[0],
		       (char *const *)program->argv, environment);
	return -errno;
}

pid_t
program_start(const struct program *program)
{
	static _Thread_local volatile int failure;
	struct program copy = *program;
	pid_t child;

	failure = 0;
	/* NOLINTBEGIN(clang-analyzer-*fork): the child only makes system calls. */
	child = vfork();
	if (child == 0) {
		failure = become(&copy);
		_exit(EXIT_FAILURE);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	if (child < 0)
		return -errno;
	if (failure)
		program_wait(child);
	return failure ? failure : child;
}

int
program_wait(pid_t child)
{
	int status = -1;

	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return status;
}

const char *
program_find_system(struct arena *arena, const char *name)
{
	char *rest = arena_copy(arena, PROGRAM_SYSTEM_PATH);

	for (const char *directory; (directory = strsep(&rest, ":"));) {
		const char *path = arena_printf(arena, "%s/%s", directory, name);

		if (access(path, X_OK) == 0)
			return path;
	}
	return NULL;
}

bool
program_find(const char *command, char path[PATH_MAX])
{
	const char *search = getenv("PATH") ?: PROGRAM_SYSTEM_PATH;

	if (strchr(command, '/') || !*command) {
		text_copy(path, PATH_MAX, command);
		return access(path, F_OK) == 0;
	}
	for (const char *end;; search = end + 1) {
		end = strchrnul(search, ':');
		snprintf(path, PATH_MAX, "%.*s%s%s", (int)(end - search), search,
			 end > search ? "/" : "", command);
		if (access(path, F_OK) == 0)
			return true;
		if (!*end)
			return false;
	}
}

int
program_ask(const char *const argv[], int input, struct buffer *answer)
{
	int ends[2], status;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	child = program_start(&(struct program){ argv, .fds = { input, ends[1], STDERR_FILENO } });
	close(ends[1]);
	status = child < 0 ? child : buffer_read_all(answer, ends[0]);
	close(ends[0]);
	program_wait(child);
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

void
program_list_all(struct arena *arena, struct process_list *processes)
{
	AUTO_LISTING DIR *proc = opendir("/proc");
	struct process_facts each;

	*processes = (struct process_list){ 0 };
	for (const struct dirent *entry; proc && (entry = readdir(proc));)
		if (program_read_facts((pid_t)strtol(entry->d_name, NULL, 10), &each))
			*ARENA_APPEND(arena, *processes) = each;
}

bool
program_read_facts(pid_t pid, struct process_facts *facts)
{
	enum {
		PARENT_FIELD = 4,
		RESIDENT_FIELD = 24
	}; /* as proc(5) numbers them */
	char path[32], text[1024];
	const char *at = NULL;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (fd_read_file(AT_FDCWD, path, text, sizeof(text)) > 0)
		at = strrchr(text, ')');
	*facts = (struct process_facts){ .pid = pid };
	for (int field = 3; at && field <= RESIDENT_FIELD && (at = strchr(at + 1, ' ')); field++) {
		if (field == PARENT_FIELD)
			facts->parent = (pid_t)strtol(at, NULL, 10);
		facts->resident = strtoull(at, NULL, 10);
	}
	return at != NULL;
}
