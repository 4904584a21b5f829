#include "run/session/job_io.h"

#include <sys/ioctl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/pipes.h"

#define READS_AT_THE_END 32 /* twice the largest pipe */
#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80

void
job_io_init(struct job_io *io, bool in_foreground)
{
	*io = (struct job_io){
		.terminal = -1,
		.client_has_terminal = in_foreground,
		.outputs = { -1, -1 },
		.output.limit = JOB_OUTPUT_BYTES + JOB_OUTPUT_BYTES / 4,
		.rescued.limit = JOB_UNREAD_BYTES,
		.input = -1,
		.unwritten.limit = JOB_INPUT_BYTES,
	};
}

static int
own_terminal(const struct job_io *io)
{
	return io->client_has_terminal ? -1 : io->terminal;
}

static void
drop_output(struct job_io *io, size_t length)
{
	uint64_t wanted = io->unread + buffer_length(&io->rescued), end = io->dropped + length;

	if (wanted >= io->dropped && wanted < end)
		buffer_add(&io->rescued, buffer_bytes(&io->output) + (wanted - io->dropped),
			   MIN(end - wanted, buffer_room(&io->rescued)));
	buffer_drop(&io->output, length);
	io->dropped = end;
}

/* Returns whether it got something. */
static bool
read_output(struct job_io *io, int *fd)
{
	char chunk[64 << 10];
	size_t excess;
	ssize_t got;

	if (*fd < 0)
		return false;
	got = read(*fd, chunk, sizeof(chunk));
	if (got > 0)
		buffer_add(&io->output, chunk, got);
	/* A pty gives EIO once nobody has its other end. */
	if (got == 0 || (got < 0 && errno != EAGAIN))
		fd_close(fd);
	excess = buffer_length(&io->output) - MIN(buffer_length(&io->output), JOB_OUTPUT_BYTES);
	drop_output(io, excess);
	return got > 0;
}

static bool
read_outputs(struct job_io *io)
{
	bool got = own_terminal(io) >= 0 && read_output(io, &io->terminal);

	FOR_EACH(fd, io->outputs)
		got |= read_output(io, fd);
	return got;
}

/* What is there now. Another job could keep the pipe full for ever. */
void
job_io_drain(struct job_io *io)
{
	for (int i = 0; i < READS_AT_THE_END && read_outputs(io); i++)
		;
}

static void
write_input(struct job_io *io)
{
	int fd = io->input >= 0 ? io->input : own_terminal(io);
	ssize_t sent = buffer_length(&io->unwritten) > 0 ? buffer_write(&io->unwritten, fd) : 0;

	if (sent < 0 && sent != -EAGAIN) {
		buffer_free(&io->unwritten);
		io->closes_input = true;
	}
	if (io->closes_input && buffer_length(&io->unwritten) == 0)
		fd_close(&io->input);
}

int
job_io_open(struct job_io *io, struct inherited *inherited, int made[2])
{
	int in[2], out[2];

	if (inherited->on_terminal) {
		inherited->rows = inherited->rows ? inherited->rows : DEFAULT_ROWS;
		inherited->columns = inherited->columns ? inherited->columns : DEFAULT_COLUMNS;
		return 0;
	}
	TRY(pipes_open(in));
	io->input = in[1];
	inherited->streams[STDIN_FILENO] = made[0] = in[0];
	TRY(pipes_open(out));
	io->outputs[0] = out[0];
	inherited->streams[STDOUT_FILENO] = inherited->streams[STDERR_FILENO] = made[1] = out[1];
	fcntl(io->input, F_SETFL, O_NONBLOCK);
	fcntl(io->outputs[0], F_SETFL, O_NONBLOCK);
	return 0;
}

int
job_io_relay_terminal(struct job_io *io, struct inherited *inherited, int *made)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++) {
		struct winsize size;

		if (ioctl(inherited->streams[fd], TIOCGWINSZ, &size) < 0)
			continue;
		inherited->on_terminal |= 1U << fd;
		inherited->rows = size.ws_row;
		inherited->columns = size.ws_col;
	}
	if (!inherited->on_terminal)
		return 0;
	TRY(channel_pair(&io->terminal, made));
	/* It goes in once: gVisor shuts a host's socket down when it closes any copy. */
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (inherited->on_terminal >> fd & 1)
			inherited->streams[fd] =
				fd == __builtin_ctz(inherited->on_terminal) ? *made : -1;
	return 0;
}

bool
job_io_takes_input(const struct job_io *io)
{
	return io->terminal >= 0 || (io->input >= 0 && !io->closes_input);
}

/* On a terminal, Ctrl-D stands for the end of the input. */
int
job_io_write(struct job_io *io, const struct wire_data *data, bool is_last)
{
	bool typed = io->terminal >= 0;

	if (data->length + is_last > buffer_room(&io->unwritten))
		return error_set(-ENOBUFS,
				 "at most %d bytes may wait for a job to read them. Write less, or "
				 "later.",
				 JOB_INPUT_BYTES);
	buffer_add(&io->unwritten, data->bytes, data->length);
	if (is_last && typed)
		buffer_add(&io->unwritten, "\004", 1);
	io->closes_input = is_last && !typed;
	write_input(io);
	return 0;
}

void
job_io_wait(const struct job_io *io, bool has_started, struct waits *waits)
{
	bool writing = buffer_length(&io->unwritten) > 0;

	waits_add(waits, io->input, false, writing);
	waits_add(waits, has_started ? own_terminal(io) : -1, true, writing);
	FOR_EACH(fd, io->outputs)
		waits_add(waits, *fd, true, false);
}

void
job_io_step(struct job_io *io, const struct waits *waits)
{
	if (waits_ready(waits, io->terminal) || waits_ready(waits, io->outputs[0]) ||
	    waits_ready(waits, io->outputs[1]))
		read_outputs(io);
	write_input(io);
}

void
job_io_free(struct job_io *io)
{
	fd_close(&io->terminal);
	fd_close(&io->input);
	FOR_EACH(fd, io->outputs)
		fd_close(fd);
	buffer_free(&io->unwritten);
	buffer_free(&io->output);
	buffer_free(&io->rescued);
}
