#include "base/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CHUNK_BYTES (32 << 10)
#define STACK_BYTES (256 << 10)

/* Returns false if the pump is to stop. Either end may be another's, and non-blocking. */
static bool
await(struct pump *pump, int fd, short event)
{
	bool may_stop = event == POLLIN || !pump->flushes;
	struct pollfd waits[] = { { fd, event, 0 }, { may_stop ? pump->stop : -1, POLLIN, 0 } };

	TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), -1));
	pump->stopped |= waits[1].revents != 0;
	return !waits[1].revents;
}

static bool
give(struct pump *pump, const char *bytes, size_t length)
{
	while (length > 0) {
		ssize_t written = TEMP_FAILURE_RETRY(write(pump->to, bytes, length));

		if (written < 0 && errno != EAGAIN)
			pump->error = -errno;
		if (written < 0 && (pump->error || !await(pump, pump->to, POLLOUT)))
			return false;
		written = MAX(written, 0);
		pump->given += written;
		bytes += written;
		length -= written;
	}
	return true;
}

static ssize_t
take(struct pump *pump, char *chunk, size_t most)
{
	ssize_t length;
	size_t added, kept;

	pthread_mutex_lock(&pump->lock);
	length = read(pump->from, chunk, most);
	if (length > 0 && pump->recent) {
		added = MIN((size_t)length, PUMP_RECENT_BYTES);
		kept = MIN(pump->recent_length, PUMP_RECENT_BYTES - added);
		memmove(pump->recent, pump->recent + pump->recent_length - kept, kept);
		memcpy(pump->recent + kept, chunk + length - added, added);
		pump->recent_length = kept + added;
	}
	pthread_mutex_unlock(&pump->lock);
	return length;
}

/* Returns how many bytes it has moved, or -1 at the end. */
static ssize_t
move(struct pump *pump, size_t most)
{
	char chunk[CHUNK_BYTES];
	ssize_t length = take(pump, chunk, MIN(most, sizeof(chunk)));

	if (length < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	return length > 0 && give(pump, chunk, length) ? length : -1;
}

static void *
pump_main(void *context)
{
	struct pump *pump = context;
	int left = 0;

	while (await(pump, pump->from, POLLIN) && move(pump, CHUNK_BYTES) >= 0)
		;
	if (pump->stopped && pump->flushes)
		ioctl(pump->from, FIONREAD, &left);
	for (ssize_t moved; left > 0 && (moved = move(pump, left)) > 0;)
		left -= (int)moved;
	pthread_mutex_lock(&pump->lock);
	pump->done(pump);
	pthread_mutex_unlock(&pump->lock);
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

void
pump_peek(struct pump *pump, struct buffer *bytes)
{
	int copy[2];

	if (!pump->recent || pipe2(copy, O_CLOEXEC) < 0)
		return;
	pthread_mutex_lock(&pump->lock);
	buffer_add(bytes, pump->recent, pump->recent_length);
	tee(pump->from, copy[1], INT_MAX, SPLICE_F_NONBLOCK);
	pthread_mutex_unlock(&pump->lock);
	close(copy[1]);
	buffer_read_all(bytes, copy[0]);
	close(copy[0]);
}
