#include "launcher/builder/line.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"
#include "base/socket.h"
#include "launcher/builder/builder.h"
#include "launcher/builder/protocol.h"

static struct line kept = { .fd = -1 };

static const char *
launch_socket(struct arena *arena)
{
	return arena_printf(arena, "%s.launch", place_socket());
}

bool
builder_is_there(void)
{
	AUTO_ARENA struct arena arena = { 0 };

	return access(launch_socket(&arena), F_OK) == 0;
}

int
line_open(struct line *line)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = launch_socket(&arena);
	AUTO_CLOSE int fd = socket_connect(path);
	struct ucred peer;

	if (fd < 0) {
		error_record(fd, "cannot reach the helper at %s: %m. Set it up with `sudo %s`.",
			     path, place_program(&arena, "osabox-setup-helper"));
		return BUILDER_UNAVAILABLE;
	}
	/* Whoever listens gets our streams and our command. */
	if (socket_peer(fd, &peer) < 0 || peer.uid != 0)
		return error_set(BUILDER_UNAVAILABLE,
				 "what listens at %s is not root in this user namespace, "
				 "and so is not the helper. Call it from the host.",
				 path);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO,
		   &(struct timeval){ .tv_sec = FRAME_PATIENCE_MS / 1000 }, sizeof(struct timeval));
	*line = (struct line){ fd_take(&fd), clock_now_ms() };
	return 0;
}

bool
line_is_young(const struct line *line)
{
	return clock_now_ms() < line->opened_at + BUILDER_YOUTH_MS;
}

void
line_keep(struct line line)
{
	builder_hang_up();
	kept = line;
}

/* A builder that has something to say before it has a plan is about to hang up. */
bool
line_take_kept(struct line *line)
{
	if (kept.fd < 0 || !line_is_young(&kept) ||
	    poll(&(struct pollfd){ .fd = kept.fd, .events = POLLIN }, 1, 0) != 0) {
		builder_hang_up();
		return false;
	}
	*line = (struct line){ fd_take(&kept.fd), kept.opened_at };
	return true;
}

void
builder_call_early(void)
{
	struct line line = { .fd = -1 };

	if (line_open(&line) == 0)
		line_keep(line);
}

void
builder_hang_up(void)
{
	fd_close(&kept.fd);
}
