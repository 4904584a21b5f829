/*
 * gVisor reads and writes a file from offset 0, and makes a pipe or a socket non-blocking for all
 * who share it. So it gets the caller's pipe opened anew, or else one of ours and a pump.
 */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/engines/gvisor/parts.h"
#include "launcher/engines/gvisor/pump.h"

/* In gVisor a pipe is another user's, and /dev/stdout opens it anew. */
#define OPEN_TO_ALL 0666

static struct pump pumps[3];
static off_t input_start;

static void
close_our_end(struct pump *pump)
{
	close(pump == &pumps[STDIN_FILENO] ? pump->to : pump->from);
}

static int
reopen(int fd)
{
	char path[32];
	AUTO_CLOSE int copy = -1;
	struct statfs system;

	/* A pipe with no name can be opened only by whoever may trace one of its holders. */
	if (fstatfs(fd, &system) < 0 || system.f_type != PIPEFS_MAGIC ||
	    fchmod(fd, OPEN_TO_ALL) < 0)
		return -ENOTSUP;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	copy = open(path, (fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_CLOEXEC);
	return copy < 0 || fcntl(copy, F_SETFL, 0) < 0 || dup2(copy, fd) < 0 ? -errno : 0;
}

static int
interpose(int fd)
{
	bool input = fd == STDIN_FILENO;
	int ends[2], callers = fcntl(fd, F_DUPFD_CLOEXEC, 3);

	if (callers < 0 || pipe2(ends, O_CLOEXEC) < 0 || fchmod(ends[0], OPEN_TO_ALL) < 0 ||
	    dup2(ends[!input], fd) < 0)
		return -errno;
	close(ends[!input]);
	if (input)
		input_start = lseek(callers, 0, SEEK_CUR);
	pumps[fd] = (struct pump){ .from = input ? callers : ends[0],
				   .to = input ? ends[1] : callers,
				   .done = close_our_end };
	return pump_start(&pumps[fd]);
}

static int
replace(int fd, const struct stat files[3])
{
	const struct stat *file = &files[fd], *output = &files[STDOUT_FILENO];

	if (S_ISCHR(file->st_mode) || reopen(fd) == 0)
		return 0;
	/* After 2>&1, one pipe keeps the lines in order. */
	if (fd == STDERR_FILENO && file->st_dev == output->st_dev && file->st_ino == output->st_ino)
		return dup2(STDOUT_FILENO, fd) < 0 ? -errno : 0;
	return interpose(fd);
}

int
pipes_interpose(struct setup *setup)
{
	struct stat files[3] = { 0 };

	for (int fd = 0; fd <= 2; fd++) {
		int status = 0;

		if (setup->inherited.streams[fd] >= 0)
			status = fstat(fd, &files[fd]) < 0 ? -errno : replace(fd, files);
		if (status < 0)
			return error_set(status, "cannot pass descriptor %d to gVisor: %m.", fd);
	}
	return 0;
}

/* A file is left where the command stopped reading it, for whoever reads next. */
static void
give_back_input(struct pump *pump)
{
	char unread[4096];
	off_t back = 0;

	if (!pump->done || lseek(pump->from, 0, SEEK_END) < 0)
		return;
	fcntl(STDIN_FILENO, F_SETFL, 0);
	for (ssize_t length; (length = read(STDIN_FILENO, unread, sizeof(unread))) > 0;)
		back += length;
	pthread_join(pump->thread, NULL);
	lseek(pump->from, input_start + (off_t)pump->given - back, SEEK_SET);
}

int
pipes_drain(void)
{
	give_back_input(&pumps[STDIN_FILENO]);
	close_range(0, 2, 0);
	for (struct pump *pump = &pumps[STDOUT_FILENO]; pump <= &pumps[STDERR_FILENO]; pump++)
		if (pump->done)
			pthread_join(pump->thread, NULL);
	for (struct pump *pump = &pumps[STDOUT_FILENO]; pump <= &pumps[STDERR_FILENO]; pump++)
		if (pump->error && pump->error != -EPIPE && pump->error != -ECONNRESET)
			return error_set(pump->error, "some of the command's output is lost: %m.");
	return 0;
}
