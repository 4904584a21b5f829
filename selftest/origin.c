#include "selftest/origin.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/program.h"
#include "netproxy/tls/tls.h"
#include "selftest/protocol.h"

#define HEAD_MAX 4096
#define LOG_MAX (16 * (size_t)HEAD_MAX)
#define LARGE_BYTES (128 << 10)
#define PAUSE_MS 100

#define FRAME_TEXT 0x01
#define FRAME_FINAL 0x80
#define FRAME_MAX 125

struct caller {
	int fd;
	struct tls *tls; /* NULL for plain HTTP */
};

static int
read_head(const struct caller *caller, struct buffer *head)
{
	while (!strstr(buffer_bytes(head), "\r\n\r\n")) {
		char bytes[HEAD_MAX];
		ssize_t length = caller->tls ? tls_read(caller->tls, bytes, sizeof(bytes))
					     : read(caller->fd, bytes, sizeof(bytes));

		if (length <= 0)
			return -EPIPE;
		TRY(buffer_add(head, bytes, length));
	}
	return 0;
}

static int
flush(const struct caller *caller, struct buffer *reply)
{
	while (buffer_length(reply) > 0) {
		const char *bytes = buffer_bytes(reply);
		ssize_t length = caller->tls ? tls_write(caller->tls, bytes, buffer_length(reply))
					     : write(caller->fd, bytes, buffer_length(reply));

		if (length <= 0)
			return -EPIPE;
		buffer_drop(reply, length);
	}
	return 0;
}

static int
add_chunk(struct buffer *reply, const char *text, size_t length)
{
	return buffer_printf(reply, "%zx\r\n%.*s\r\n", length, (int)length, text);
}

/* A proxy joins the chunks that arrive together, so only a pause makes it see half of a key. */
static int
echo(const struct caller *caller, const char *head, struct buffer *reply)
{
	const char *value = strcasestr(head, "\nAuthorization:");
	const char *key = strstr(head, PROBE_KEY_PREFIX);

	value = value ? strchr(value, ':') + 1 : "";
	TRY(buffer_printf(reply,
			  "HTTP/1.1 200 OK\r\nConnection: close\r\nEcho:%.*s\r\n"
			  "Transfer-Encoding: chunked\r\n\r\n",
			  (int)strcspn(value, "\r\n"), value));
	if (key) {
		const char *rest = key + strlen(PROBE_KEY_PREFIX);

		TRY(add_chunk(reply, head, rest - head));
		TRY(flush(caller, reply));
		poll(NULL, 0, PAUSE_MS);
		head = rest;
	}
	return add_chunk(reply, head, strlen(head));
}

static int
add_frame(struct buffer *reply, int first, const char *text, size_t length)
{
	length = MIN(length, FRAME_MAX);
	TRY(buffer_add(reply, (uint8_t[]){ first, length }, 2));
	return buffer_add(reply, text, length);
}

/* One WebSocket message, with any key split between its first two frames. */
static int
echo_in_frames(const char *head, struct buffer *reply)
{
	const char *key = strstr(head, PROBE_KEY_PREFIX) ?: "";
	size_t length = strcspn(key, "\r\n"), half = length / 2;

	TRY(buffer_printf(reply, "HTTP/1.1 101 Switching\r\n" PROBE_UPGRADE "\r\n"));
	TRY(add_frame(reply, FRAME_TEXT, key, half));
	TRY(add_frame(reply, 0, key + half, length - half));
	return add_frame(reply, FRAME_FINAL, PROBE_REPLY_END, strlen(PROBE_REPLY_END));
}

static int
answer(const struct caller *caller, int log)
{
	AUTO_BUFFER struct buffer head = { .limit = HEAD_MAX };
	AUTO_BUFFER struct buffer reply = { .limit = 2 * (size_t)LARGE_BYTES };

	TRY(read_head(caller, &head));
	TRY(fd_write_all(log, buffer_bytes(&head), buffer_length(&head)));
	if (strstr(buffer_bytes(&head), PROBE_UPGRADE)) {
		TRY(echo_in_frames(buffer_bytes(&head), &reply));
		return flush(caller, &reply);
	}
	TRY(echo(caller, buffer_bytes(&head), &reply));
	if (strstr(buffer_bytes(&head), ORIGIN_LARGE " "))
		TRY(buffer_printf(&reply, "%x\r\n%*s\r\n", LARGE_BYTES, LARGE_BYTES, ""));
	TRY(add_chunk(&reply, PROBE_REPLY_END, strlen(PROBE_REPLY_END)));
	TRY(add_chunk(&reply, "", 0));
	return flush(caller, &reply);
}

/* The probe asks one thing at a time, so blocking calls will do. */
__attribute__((noreturn)) static void
serve(int listener, struct tls_context *context, int log)
{
	struct caller caller = { 0 };

	signal(SIGPIPE, SIG_IGN);
	while ((caller.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
		if (!context || (tls_accept(context, caller.fd, NULL, &caller.tls) == 0 &&
				 tls_handshake(caller.tls) == 0))
			answer(&caller, log);
		tls_close(TAKE(caller.tls), true);
		close(caller.fd);
	}
	_exit(EXIT_FAILURE);
}

static int
make_context(const char *directory, struct tls_context **context)
{
	AUTO_CLOSE int state = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (state < 0)
		return error_set(-errno, "cannot open %s: %m.", directory);
	TRY(tls_make_authority(state));
	return tls_context_create(state, context);
}

int
origin_start(struct origin *origin, int listener, const char *directory)
{
	AUTO_CLOSE int log = memfd_create("origin", MFD_CLOEXEC);
	struct tls_context *context = NULL;
	pid_t judge = getpid(), child;
	int status = 0;

	if (log < 0)
		return error_set(-errno, "cannot make a file in memory: %m.");
	if (directory)
		TRY(make_context(directory, &context));
	child = fork();
	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != judge)
			_exit(EXIT_FAILURE);
		serve(listener, context, log);
	}
	if (child < 0)
		status = error_set(-errno, "cannot start a web server: %m.");
	else
		*origin = (struct origin){ child, fd_take(&log) };
	if (context)
		tls_context_free(context);
	return status;
}

bool
origin_has_seen(const struct origin *origin, const char *text)
{
	AUTO_FREE char *log = must(malloc(LOG_MAX));
	ssize_t length = pread(origin->log, log, LOG_MAX, 0);

	return length > 0 && memmem(log, length, text, strlen(text));
}

void
origin_stop(struct origin *origin)
{
	if (origin->process == 0)
		return;
	kill(origin->process, SIGKILL);
	program_wait(origin->process);
	fd_close(&origin->log);
	origin->process = 0;
}
