#include "base/pipes.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

/* A pipe with no name can still be opened only by whoever may trace one of its holders. */
#define OPEN_TO_ALL 0666

int
pipes_open(int ends[2])
{
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	fchmod(ends[0], OPEN_TO_ALL);
	return 0;
}

/* gVisor makes a pipe non-blocking for all who share its open file, so the command gets its own. */
static int
reopen_pipe(int fd)
{
	AUTO_CLOSE int copy = -1;
	struct statfs system;
	char path[32];

	if (fstatfs(fd, &system) < 0 || system.f_type != PIPEFS_MAGIC ||
	    fchmod(fd, OPEN_TO_ALL) < 0)
		return -ENOTSUP;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	copy = open(path, (fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC);
	return copy < 0 || fcntl(copy, F_SETFL, 0) < 0 ? -errno : fd_take(&copy);
}

static int
copy_fd(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	return copy < 0 ? -errno : copy;
}

static void
end_input(struct pump *pump)
{
	fd_close(&pump->to);
}

/* Each of the two then sees that the other has closed its end. */
static void
end_output(struct pump *pump)
{
	fd_close(&pump->to);
	if (!pump->stopped)
		fd_close(&pump->from);
}

static int
interpose(struct pipes *pipes, int fd, int callers)
{
	struct pump *pump = &pipes->pumps[fd];
	int ends[2];

	TRY(callers = copy_fd(callers));
	TRY(pipes_open(ends));
	if (fd == STDIN_FILENO) {
		*pump = (struct pump){ callers, ends[1], pipes->stop, .done = end_input };
		pipes->input_start = lseek(callers, 0, SEEK_CUR);
		TRY(pipes->unread_input = copy_fd(ends[0]));
		fcntl(ends[1], F_SETFL, O_NONBLOCK);
	} else {
		*pump = (struct pump){ ends[0],
				       callers,
				       pipes->stop,
				       .flushes = true,
				       .done = end_output,
				       .recent = pipes->recent[fd - STDOUT_FILENO] };
	}
	TRY(pump_start(pump));
	return ends[fd != STDIN_FILENO];
}

static int
replace(struct pipes *pipes, int fd, const int streams[3], bool all_outputs, const int given[3])
{
	struct stat file, output;
	int same_pipe;

	if (fstat(streams[fd], &file) < 0)
		return -errno;
	if (S_ISCHR(file.st_mode) || S_ISDIR(file.st_mode))
		return copy_fd(streams[fd]);
	same_pipe = fd == STDIN_FILENO || !all_outputs ? reopen_pipe(streams[fd]) : -ENOTSUP;
	if (same_pipe >= 0)
		return same_pipe;
	/* After 2>&1, one pipe keeps the lines in order. */
	if (fd == STDERR_FILENO && fstat(streams[STDOUT_FILENO], &output) == 0 &&
	    file.st_dev == output.st_dev && file.st_ino == output.st_ino)
		return copy_fd(given[STDOUT_FILENO]);
	return interpose(pipes, fd, streams[fd]);
}

int
pipes_interpose(struct pipes *pipes, const int streams[3], bool all_outputs, int given[3])
{
	*pipes = (struct pipes){ .unread_input = -1, .stop = eventfd(0, EFD_CLOEXEC) };
	given[0] = given[1] = given[2] = -1;
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		int made = streams[fd] < 0 ? 0 : replace(pipes, fd, streams, all_outputs, given);

		if (made < 0)
			return error_set(made, "cannot pass descriptor %d on: %m.", fd);
		given[fd] = streams[fd] < 0 ? -1 : made;
	}
	return 0;
}

/* A file is left where the command stopped reading it, for whoever reads next. */
static void
give_back_input(struct pipes *pipes, struct pump *pump)
{
	int unread = 0;

	pthread_join(pump->thread, NULL);
	ioctl(pipes->unread_input, FIONREAD, &unread);
	if (pipes->input_start >= 0)
		lseek(pump->from, pipes->input_start + (off_t)pump->given - unread, SEEK_SET);
	fd_close(&pipes->unread_input);
	fd_close(&pump->from);
}

int
pipes_drain(struct pipes *pipes, int leftovers[2])
{
	int lost = 0;

	if (pipes->stop > 0)
		eventfd_write(pipes->stop, 1);
	if (pipes->pumps[STDIN_FILENO].thread)
		give_back_input(pipes, &pipes->pumps[STDIN_FILENO]);
	for (int i = 0; i < 2; i++) {
		struct pump *pump = &pipes->pumps[STDOUT_FILENO + i];

		if (pump->thread)
			pthread_join(pump->thread, NULL);
		leftovers[i] = pump->thread ? pump->from : -1;
		if (pump->error != -EPIPE && pump->error != -ECONNRESET)
			lost = MIN(lost, pump->error);
	}
	return lost < 0 ? error_set(lost, "some of the command's output is lost: %m.") : 0;
}
