/* A thread that copies one descriptor to another until either ends, or it is told to stop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct pump {
	int from, to;
	int stop;     /* becomes readable to stop it; or -1 */
	bool flushes; /* it then still passes on what `from` holds at that moment */
	void (*done)(struct pump *pump); /* in the thread, last */
	pthread_t thread;
	bool stopped;
	int error;    /* of a write that failed, or 0 */
	size_t given; /* bytes */
};

/* The caller has SIGPIPE ignored or blocked. Records no message. */
int pump_start(struct pump *pump);
