/* A thread that copies one descriptor to another until either ends. */
#pragma once

#include <pthread.h>

struct pump {
	int from, to;
	void (*done)(struct pump *pump); /* in the thread, last */
	pthread_t thread;
	int error;    /* of a write that failed, or 0 */
	size_t given; /* bytes */
};

/* The caller has SIGPIPE blocked. Records no message. */
int pump_start(struct pump *pump);
