#include "run/terminal.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/protocol.h"

#define RELAY_BYTES 16384
#define SUSPEND_WINDOW_MS 2000
#define FOREGROUND_POLL_MS 100 /* a shell's `fg` sends no signal to a job that is running */

enum {
	WAIT_INPUT,
	WAIT_MASTER,
	WAIT_OUTPUT
};

static bool
in_foreground(const struct terminal *terminal)
{
	pid_t group = tcgetpgrp(terminal->input);

	return group <= 0 || group == getpgrp();
}

/* Raw modes may be another run's. Set again after it has given the true ones back, they'd stay. */
static bool
was_raw_already(const struct terminal *terminal)
{
	const struct termios *saved = &terminal->saved, *raw = &terminal->raw;

	return saved->c_lflag == raw->c_lflag && saved->c_iflag == raw->c_iflag &&
	       saved->c_oflag == raw->c_oflag;
}

static void
restore_modes(const struct terminal *terminal)
{
	struct termios now;

	/* If they are no longer ours, a shell has taken the terminal back and set its own. */
	if (!was_raw_already(terminal) && tcgetattr(terminal->input, &now) == 0 &&
	    now.c_lflag == terminal->raw.c_lflag && now.c_iflag == terminal->raw.c_iflag)
		tcsetattr(terminal->input, TCSANOW, &terminal->saved);
}

/* SIGKILL leaves us no moment to restore the modes, so a child waits for our end of a pipe. */
static void
start_guardian(struct terminal *terminal)
{
	int ends[2];
	sigset_t all;
	char byte;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	terminal->guardian_pid = fork();
	if (terminal->guardian_pid == 0) {
		sigfillset(&all);
		sigprocmask(SIG_SETMASK, &all, NULL);
		setpgid(0, 0);
		fd_close_others((int[]){ ends[0], terminal->input }, 2);
		close(STDOUT_FILENO); /* a reader is to see the command close it */
		if (read(ends[0], &byte, 1) == 0)
			restore_modes(terminal);
		_exit(0);
	}
	close(ends[0]);
	terminal->guardian = ends[1];
}

/* Switching modes would turn a Ctrl-D that was typed ahead into a NUL. */
static void
take_typeahead(struct terminal *terminal)
{
	struct pollfd wait = { .fd = terminal->input, .events = POLLIN };

	while ((terminal->saved.c_lflag & ICANON) && poll(&wait, 1, 0) == 1 &&
	       wait.revents == POLLIN) {
		ssize_t got = buffer_read(&terminal->inward, terminal->input);

		if (got < 0 ||
		    (got == 0 && buffer_add(&terminal->inward, &terminal->saved.c_cc[VEOF], 1)))
			break;
	}
}

void
terminal_claim(struct terminal *terminal)
{
	if (terminal->master < 0 || terminal->input < 0 || terminal->claimed ||
	    !in_foreground(terminal) || tcgetattr(terminal->input, &terminal->saved) < 0)
		return;
	terminal->raw = terminal->saved;
	cfmakeraw(&terminal->raw);
	/* In a pipeline, others write to this terminal and expect their newlines to work. */
	if (!isatty(STDOUT_FILENO))
		terminal->raw.c_oflag = terminal->saved.c_oflag;
	start_guardian(terminal);
	take_typeahead(terminal);
	if (!was_raw_already(terminal))
		tcsetattr(terminal->input, TCSANOW, &terminal->raw);
	terminal->claimed = true;
	terminal_resize(terminal);
}

/* Passes on what the command has written so far, waiting for the terminal if need be. */
static void
flush_output(struct terminal *terminal)
{
	/* The bound is far above what a pty holds; it stops a writer that is still alive. */
	for (int rounds = 64; rounds > 0; rounds--) {
		if (buffer_read(&terminal->outward, terminal->master) <= 0 &&
		    buffer_length(&terminal->outward) == 0)
			return;
		while (buffer_length(&terminal->outward) > 0) {
			ssize_t sent = buffer_write(&terminal->outward, terminal->output);

			if (sent == -EAGAIN)
				poll(&(struct pollfd){ .fd = terminal->output, .events = POLLOUT },
				     1, -1);
			else if (sent < 0)
				return;
		}
	}
}

void
terminal_release(struct terminal *terminal)
{
	if (terminal->master >= 0)
		flush_output(terminal);
	if (!terminal->claimed)
		return;
	restore_modes(terminal);
	if (terminal->guardian_pid > 0) {
		kill(terminal->guardian_pid, SIGKILL);
		waitpid(terminal->guardian_pid, NULL, 0);
	}
	fd_close(&terminal->guardian);
	terminal->guardian_pid = 0;
	terminal->claimed = false;
}

/*
 * A terminal that is not being read, or whose key a pager has just taken, must not block us and
 * with us the watch. O_NONBLOCK on the caller's descriptor would affect the caller.
 */
static int
open_afresh(int fd, int mode)
{
	char path[] = "/proc/self/fd/N";
	int fresh;

	path[sizeof(path) - 2] = (char)('0' + fd);
	fresh = open(tcgetsid(fd) > 0 ? "/dev/tty" : path,
		     mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fresh >= 0 ? fresh : fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

void
terminal_attach(struct terminal *terminal, int master)
{
	int shown = isatty(STDOUT_FILENO)   ? STDOUT_FILENO
		    : isatty(STDERR_FILENO) ? STDERR_FILENO
					    : 0;

	*terminal = (struct terminal){
		.master = master,
		.input = isatty(STDIN_FILENO) ? open_afresh(STDIN_FILENO, O_RDONLY) : -1,
		.output = open_afresh(shown, O_WRONLY),
		.guardian = -1,
		.inward.limit = RELAY_BYTES,
		.outward.limit = RELAY_BYTES,
	};
	fcntl(master, F_SETFL, O_NONBLOCK);
	terminal_claim(terminal);
}

void
terminal_detach(struct terminal *terminal)
{
	if (terminal->master < 0)
		return;
	terminal_release(terminal);
	buffer_free(&terminal->inward);
	buffer_free(&terminal->outward);
	fd_close(&terminal->input);
	fd_close(&terminal->output);
	fd_close(&terminal->master);
}

uint32_t
terminal_resize(struct terminal *terminal)
{
	struct winsize size;

	if (terminal->master < 0 || ioctl(terminal->output, TIOCGWINSZ, &size) < 0 ||
	    ioctl(terminal->master, TIOCSWINSZ, &size) == 0)
		return 0;
	return TERMINAL_SIZE(size.ws_row, size.ws_col);
}

static struct pollfd
wait_for(int fd, bool reading, bool writing)
{
	short events = (short)((reading ? POLLIN : 0) | (writing ? POLLOUT : 0));

	return (struct pollfd){ .fd = events ? fd : -1, .events = events };
}

uint64_t
terminal_prepare(struct terminal *terminal, struct pollfd waits[TERMINAL_WAITS])
{
	bool live = terminal->master >= 0 && !terminal->hung_up;

	terminal_claim(terminal);
	waits[WAIT_INPUT] =
		wait_for(terminal->input,
			 live && terminal->claimed && buffer_room(&terminal->inward), false);
	waits[WAIT_MASTER] = wait_for(terminal->master, live && buffer_room(&terminal->outward),
				      live && buffer_length(&terminal->inward));
	waits[WAIT_OUTPUT] =
		wait_for(terminal->output, false, live && buffer_length(&terminal->outward));
	if (live && terminal->input >= 0 && !terminal->claimed)
		return clock_now_ms() + FOREGROUND_POLL_MS;
	return CLOCK_NEVER;
}

static bool
failed(ssize_t moved)
{
	return moved <= 0 && moved != -EAGAIN && moved != -EMSGSIZE;
}

/* Returns false if the caller has gone. */
static bool
take_keys(struct terminal *terminal, short events)
{
	struct buffer *inward = &terminal->inward;
	ssize_t got;

	if (!in_foreground(terminal)) { /* as after SIGSTOP and `bg` */
		terminal_release(terminal);
		return true;
	}
	got = buffer_read(inward, terminal->input);
	/* Somebody has restored the usual modes, in which Ctrl-D reads as nothing. */
	if (got == 0 && events == POLLIN)
		got = buffer_add(inward, &terminal->saved.c_cc[VEOF], 1) ?: 1;
	if (memchr(buffer_bytes(inward), terminal->saved.c_cc[VSUSP], buffer_length(inward)))
		terminal->suspend_typed_at = clock_now_ms();
	return !failed(got);
}

void
terminal_relay(struct terminal *terminal, const struct pollfd waits[TERMINAL_WAITS])
{
	struct buffer *inward = &terminal->inward, *outward = &terminal->outward;
	bool caller_gone = false;

	if (waits[WAIT_INPUT].revents)
		caller_gone = !take_keys(terminal, waits[WAIT_INPUT].revents);
	if (waits[WAIT_MASTER].revents & POLLOUT)
		buffer_write(inward, terminal->master);
	if (waits[WAIT_MASTER].revents & ~POLLOUT)
		terminal->hung_up = buffer_read(outward, terminal->master) <= 0 &&
				    (waits[WAIT_MASTER].revents & POLLHUP);
	if (waits[WAIT_OUTPUT].revents)
		caller_gone |= failed(buffer_write(outward, terminal->output));
	/* Closing the master hangs the command's terminal up in turn. */
	if (caller_gone)
		terminal_detach(terminal);
}

bool
terminal_take_suspend(struct terminal *terminal)
{
	uint64_t typed_at = terminal->suspend_typed_at;

	if (buffer_length(&terminal->inward) > 0) /* or the key would arrive after `fg` */
		return false;
	terminal->suspend_typed_at = 0;
	return typed_at > 0 && clock_now_ms() - typed_at < SUSPEND_WINDOW_MS;
}
