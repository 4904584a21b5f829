/* A thread that copies one descriptor to another until either ends, or it is told to stop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/buffer.h"

#define PUMP_RECENT_BYTES 4096

struct pump {
	int from, to;
	int stop;     /* becomes readable to stop it; or -1 */
	bool flushes; /* it then still passes on what `from` holds at that moment */
	void (*done)(struct pump *pump); /* in the thread, last */
	pthread_t thread;
	bool stopped;
	int error;    /* of a write that failed, or 0 */
	size_t given; /* bytes */

	pthread_mutex_t lock; /* over `recent`, and the use of `from` */
	char *recent;         /* room for the last PUMP_RECENT_BYTES that are read; or NULL */
	size_t recent_length;
};

/* The caller has SIGPIPE ignored or blocked. Records no message. */
int pump_start(struct pump *pump);

/* Adds the last bytes that it has read, and those that wait in its pipe. Waits for no reader. */
void pump_peek(struct pump *pump, struct buffer *bytes);
