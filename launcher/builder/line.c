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
#include "launcher/restriction.h"

static int kept = -1;
static uint64_t kept_opened_at;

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
line_open(uint64_t *opened_at)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *path = launch_socket(&arena);
	AUTO_CLOSE int fd = socket_connect(path);
	struct ucred peer;

	if (fd < 0 && restriction_find().kind == RESTRICTION_CONTAINER) {
		error_record(fd,
			     "cannot reach the helper at %s: %m. One that is started in this "
			     "container would be denied namespaces too.",
			     path);
		return BUILDER_UNAVAILABLE;
	}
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
	*opened_at = clock_now_ms();
	return fd_take(&fd);
}

bool
line_is_young(uint64_t opened_at)
{
	return clock_now_ms() < opened_at + BUILDER_YOUTH_MS;
}

void
line_keep(int fd, uint64_t opened_at)
{
	builder_hang_up();
	kept = fd;
	kept_opened_at = opened_at;
}

/* A builder that has something to say before it has a plan is about to hang up. */
int
line_take_kept(uint64_t *opened_at)
{
	if (kept >= 0 && (!line_is_young(kept_opened_at) ||
			  poll(&(struct pollfd){ .fd = kept, .events = POLLIN }, 1, 0) != 0))
		builder_hang_up();
	*opened_at = kept_opened_at;
	return fd_take(&kept);
}

void
builder_call_early(void)
{
	uint64_t opened_at;
	int fd = line_open(&opened_at);

	if (fd >= 0)
		line_keep(fd, opened_at);
}

void
builder_hang_up(void)
{
	fd_close(&kept);
}
