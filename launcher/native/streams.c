/* The command's standard streams, and its terminal. */
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

static const char *const names[] = { "stdin", "stdout", "stderr" };

/*
 * A stream that is to be closed gets a stand-in that closes at exec, so that nothing we open
 * meanwhile takes its number. Streams are either in place already or all above 2.
 */
static int
place_stream(const struct setup *setup, int fd)
{
	int source = setup->heritage.streams[fd];
	struct stat status;

	if (source < 0)
		return dup3(setup->channel, fd, O_CLOEXEC) < 0 ? -errno : 0;
	if (fstat(source, &status) < 0 || dup2(source, fd) < 0)
		return -errno;
	/* Any path on the host can be reached from a descriptor of one of its directories. */
	return S_ISDIR(status.st_mode) && !setup->plan->custom ? -EISDIR : 0;
}

int
streams_place(struct setup *setup)
{
	for (int fd = 0; fd <= 2; fd++) {
		int status = place_stream(setup, fd);

		if (status < 0)
			return error_set(
				status,
				"cannot pass %s on: %m. Give it a file, a pipe or a terminal.",
				names[fd]);
	}
	return 0;
}

int
streams_take(struct setup *setup)
{
	int status;

	TRY(streams_place(setup));
	status = fd_close_others(&setup->channel, 1);
	return status < 0 ? error_set(status, "cannot close inherited descriptors: %m.") : 0;
}

/* A new pty that looks like the terminal `model`, and becomes our controlling terminal. */
static int
open_pty(struct setup *setup, int model)
{
	AUTO_CLOSE int fd = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct termios modes;
	struct winsize size;

	if (fd < 0 || unlockpt(fd) < 0)
		return -errno;
	setup->terminal = ioctl(fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (setup->terminal < 0 || ioctl(setup->terminal, TIOCSCTTY, 0) < 0)
		return -errno;
	if (tcgetattr(model, &modes) == 0) {
		/* Unless the relay makes the caller's terminal raw, that one ends the lines. */
		if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
			modes.c_oflag &= ~OPOST;
		tcsetattr(setup->terminal, TCSANOW, &modes);
	}
	if (ioctl(model, TIOCGWINSZ, &size) == 0)
		ioctl(fd, TIOCSWINSZ, &size);
	setup->fds[RUN_FD_TERMINAL] = fd_take(&fd);
	return 0;
}

/* Root could chmod the host's /dev/null through a stream. The sandbox's is on a read-only mount. */
static void
replace_null(int fd)
{
	AUTO_CLOSE int own = -1;
	struct stat status;

	if (fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3))
		own = open("/dev/null", (fcntl(fd, F_GETFL) & O_ACCMODE) | O_CLOEXEC);
	if (own >= 0)
		dup2(own, fd);
}

int
streams_replace_terminal(struct setup *setup)
{
	for (int fd = 0; fd <= 2; fd++) {
		int status = 0;

		if (setup->host_uid == 0)
			replace_null(fd);
		if (!isatty(fd))
			continue;
		if (setup->terminal < 0)
			status = open_pty(setup, fd);
		if (status == 0 && dup2(setup->terminal, fd) < 0)
			status = -errno;
		if (status < 0)
			return error_set(status,
					 "cannot give the command a terminal of its own: %m. "
					 "Redirect its %s.",
					 names[fd]);
	}
	return 0;
}
