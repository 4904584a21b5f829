#include "gateway/plumbing.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

static int
open_pipe(int *ours, int *theirs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	*ours = ends[0];
	*theirs = ends[1];
	return fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

int
plumbing_open(struct plumbing *plumbing)
{
	int *command = plumbing->command, status;

	if (command[STDIN_FILENO] >= 0)
		return 0;
	command[STDIN_FILENO] = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	status = command[STDIN_FILENO] < 0 ? -errno : 0;
	status = status ?: open_pipe(&plumbing->out, &command[STDOUT_FILENO]);
	status = status ?: open_pipe(&plumbing->err, &command[STDERR_FILENO]);
	if (status == 0)
		return 0;
	plumbing_close(plumbing);
	return error_set(status, "cannot make the command's streams: %m.");
}

int
plumbing_give_input(const struct plumbing *plumbing, const struct buffer *input)
{
	int fd = plumbing->command[STDIN_FILENO];

	if (fd_write_all(fd, buffer_bytes(input), buffer_length(input)) < 0 ||
	    lseek(fd, 0, SEEK_SET) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
		return error_set(-errno, "cannot hand the command its input: %m.");
	return 0;
}

void
plumbing_close(struct plumbing *plumbing)
{
	FOR_EACH(fd, plumbing->command)
		fd_close(fd);
	fd_close(&plumbing->out);
	fd_close(&plumbing->err);
}
