#include "cli/secret/input.h"

#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/secret/import.h"
#include "secrets/entries.h"

/* A terminal drops, without a word, what is typed past this many bytes of a line. */
#define TERMINAL_LINE_MAX 4095

static struct termios usual_modes;

/* Flushing keeps the rest of a paste from the shell, which would run it and remember it. */
static void
restore_terminal(void)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_modes);
}

static void
restore_and_end(int number)
{
	restore_terminal();
	raise(number);
}

static int
hide_typing(void)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM };
	struct sigaction action = { .sa_handler = restore_and_end, .sa_flags = SA_RESETHAND };
	struct termios hidden;

	if (tcgetattr(STDIN_FILENO, &usual_modes) < 0)
		return -errno;
	FOR_EACH(number, endings)
		sigaction(*number, &action, NULL);
	hidden = usual_modes;
	hidden.c_lflag = (hidden.c_lflag | ICANON) & ~(ECHO | ECHONL);
	hidden.c_iflag |= ICRNL;
	/* After Ctrl-Z and `fg`, the shell may have turned the echo on again. */
	hidden.c_cc[VSUSP] = _POSIX_VDISABLE;
	return tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) < 0 ? -errno : 0;
}

static int
prompt(const char *name, struct buffer *line)
{
	ssize_t got;

	TRY(hide_typing());
	fprintf(stderr, "Value of %s (not shown): ", name);
	do
		got = buffer_read(line, STDIN_FILENO);
	while (got > 0 && !memchr(buffer_bytes(line), '\n', buffer_length(line)));
	restore_terminal();
	fputc('\n', stderr);
	if (got < 0)
		return (int)got;
	return buffer_length(line) > TERMINAL_LINE_MAX ? -E2BIG : 0;
}

int
input_read_value(const char *name, struct buffer *value)
{
	AUTO_BUFFER struct buffer input = { .limit = SECRET_VALUE_MAX +
						     strlen(BYTE_ORDER_MARK "\r\n") };
	int status =
		isatty(STDIN_FILENO) ? prompt(name, &input) : buffer_read_all(&input, STDIN_FILENO);
	size_t length;

	if (status == -E2BIG)
		return error_set(status, "the value is longer than a terminal's line. Pipe it in.");
	if (status == -EMSGSIZE)
		return error_set(status, "the value is longer than %d bytes. Give only the key.",
				 SECRET_VALUE_MAX);
	if (status < 0)
		return error_set(status, "cannot read the value: %m. Pipe it to standard input.");
	if (starts_with(buffer_bytes(&input), BYTE_ORDER_MARK))
		buffer_drop(&input, strlen(BYTE_ORDER_MARK));
	length = buffer_length(&input);
	if (length > 0 && buffer_bytes(&input)[length - 1] == '\n')
		length--;
	if (length > 0 && buffer_bytes(&input)[length - 1] == '\r')
		length--;
	value->limit = length;
	return buffer_add(value, buffer_bytes(&input), length);
}
