/* The command's standard streams, and its terminal. */
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/init/stages.h"

static const char *const names[] = { "stdin", "stdout", "stderr" };

/* Each stream gets a stand-in that closes at exec, so that nothing we open takes its number. */
int
streams_close_inherited(struct setup *setup)
{
	int status =
		fd_close_others((int[]){ setup->channel, setup->terminal, setup->resolver }, 3);

	for (int fd = 0; fd < STREAM_COUNT && status == 0; fd++)
		status = dup3(setup->channel, fd, O_CLOEXEC) < 0 ? -errno : 0;
	return status < 0 ? error_set(status, "cannot close inherited descriptors: %m.") : 0;
}

static int
take_stream(struct setup *setup, int fd)
{
	AUTO_CLOSE int given = setup->inherited.streams[fd];
	int source = setup->inherited.on_terminal >> fd & 1 ? setup->terminal : given;
	struct stat status;

	if (source < 0)
		return 0;
	if (fstat(source, &status) < 0 || dup2(source, fd) < 0)
		return -errno;
	setup->inherited.streams[fd] = fd;
	/* Any path on the host can be reached from a descriptor of one of its directories. */
	return S_ISDIR(status.st_mode) ? -EISDIR : 0;
}

int
streams_take(struct setup *setup)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		int status = take_stream(setup, fd);

		if (status < 0)
			return error_set(
				status,
				"cannot pass %s on: %m. Give it a file, a pipe or a terminal.",
				names[fd]);
	}
	return 0;
}

/* gVisor lacks TIOCGPTPEER, so there the pty is opened by its name. */
static int
open_peer(int master)
{
	int fd = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	char name[32];

	if (fd < 0 && errno == ENOTTY && ptsname_r(master, name, sizeof(name)) == 0)
		fd = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
	return fd;
}

/* It becomes our controlling terminal. */
int
streams_open_terminal(struct setup *setup)
{
	setup->master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (setup->master >= 0 && unlockpt(setup->master) == 0)
		setup->terminal = open_peer(setup->master);
	if (setup->terminal < 0 || ioctl(setup->terminal, TIOCSCTTY, 0) < 0)
		return error_set(-errno, "cannot give the command a terminal of its own: %m. "
					 "Redirect its streams.");
	return 0;
}

/* A descriptor that has come for such a stream is the socket to relay the terminal to. */
int
streams_open_asked_terminal(struct setup *setup)
{
	struct inherited *inherited = &setup->inherited;

	if (!inherited->on_terminal)
		return 0;
	TRY(streams_open_terminal(setup));
	ioctl(setup->master, TIOCSWINSZ,
	      &(struct winsize){ .ws_row = inherited->rows, .ws_col = inherited->columns });
	setup->relay_socket = fd_take(&inherited->streams[__builtin_ctz(inherited->on_terminal)]);
	return 0;
}

static void
copy_modes(const struct setup *setup, int model)
{
	struct termios modes;
	struct winsize size;

	if (tcgetattr(model, &modes) == 0) {
		/* Unless the relay makes the caller's terminal raw, that one ends the lines. */
		if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
			modes.c_oflag &= ~OPOST;
		tcsetattr(setup->terminal, TCSANOW, &modes);
	}
	if (ioctl(model, TIOCGWINSZ, &size) == 0)
		ioctl(setup->master, TIOCSWINSZ, &size);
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
	bool first = true;

	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		if (setup->host_uid == 0)
			replace_null(fd);
		if (!isatty(fd) || (setup->inherited.on_terminal >> fd & 1))
			continue;
		if (setup->terminal < 0)
			TRY(streams_open_terminal(setup));
		if (first)
			copy_modes(setup, fd);
		first = false;
		if (dup2(setup->terminal, fd) < 0)
			return error_set(-errno, "cannot pass %s on: %m.", names[fd]);
	}
	return 0;
}
