#include "launcher/engines/gvisor/pump.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/macros.h"

#define CHUNK_BYTES (32 << 10)
#define STACK_BYTES (256 << 10)

/* Either end may be another's, and non-blocking. */
static bool
may_retry(int fd, short event)
{
	return errno == EINTR ||
	       (errno == EAGAIN && poll(&(struct pollfd){ fd, event, 0 }, 1, -1) > 0);
}

static bool
give(struct pump *pump, const char *bytes, size_t length)
{
	while (length > 0) {
		ssize_t written = write(pump->to, bytes, length);

		if (written < 0 && !may_retry(pump->to, POLLOUT)) {
			pump->error = -errno;
			return false;
		}
		written = MAX(written, 0);
		pump->given += written;
		bytes += written;
		length -= written;
	}
	return true;
}

static void *
pump_main(void *context)
{
	struct pump *pump = context;
	char chunk[CHUNK_BYTES];
	ssize_t length;

	do {
		length = read(pump->from, chunk, sizeof(chunk));
	} while (length > 0 ? give(pump, chunk, length)
			    : length < 0 && may_retry(pump->from, POLLIN));
	pump->done(pump);
	return NULL;
}

int
pump_start(struct pump *pump)
{
	pthread_attr_t attributes;
	int code;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	code = pthread_create(&pump->thread, &attributes, pump_main, pump);
	pthread_attr_destroy(&attributes);
	return -code;
}
