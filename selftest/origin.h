/*
 * A web server on 127.0.0.1, in a process of its own. It echoes each request's head, with any
 * key split in two, and keeps it in a log that only the judge can read.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* Names that cannot exist. The selftest's grant pins both to the origin, and allows the first. */
#define ORIGIN_LISTED "listed.selftest.invalid"
#define ORIGIN_UNLISTED "unlisted.selftest.invalid"
#define ORIGIN_LARGE "/large" /* the reply to this path has 128K */

struct origin {
	pid_t process; /* 0 if there is none */
	int log;
};

/*
 * Serves on `listener`. Given a directory, it makes an authority there (see AUTHORITY_CERTIFICATE)
 * and speaks only TLS. Given NULL, it speaks plain HTTP.
 */
int origin_start(struct origin *origin, int listener, const char *directory);
bool origin_has_seen(const struct origin *origin, const char *text);
void origin_stop(struct origin *origin);
