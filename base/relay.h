/*
 * Copies bytes both ways between two descriptors, and never waits. The end of one direction is
 * passed on as a half-close, and the other goes on. The caller has SIGPIPE ignored or blocked.
 */
#pragma once

#include "base/buffer.h"
#include "base/waits.h"

struct relay {
	struct relay_side {
		int fd;
		struct buffer read; /* from this side, and not yet written to the other */
		bool ended, passed_on;
	} sides[2];
};

/* Takes both over, and makes them non-blocking. */
struct relay relay_between(int a, int b);

void relay_wait(const struct relay *relay, struct waits *waits);
bool relay_is_ready(const struct relay *relay, const struct waits *waits);

/* Moves what it can. Returns false once both directions have ended. */
bool relay_step(struct relay *relay);

/* The two halves of that, for a caller that looks at the bytes in between. */
void relay_read(struct relay *relay);
bool relay_write(struct relay *relay);

void relay_close(struct relay *relay);
