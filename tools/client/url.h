/* URLs, as far as a client needs them. Whether a host is well formed is for the proxy to say. */
#pragma once

#include "base/arena.h"

#define URL_LENGTH_MAX 16384

/* Each part is visible ASCII, so none can break out of a request line. */
struct url {
	const char *scheme;    /* "https" or "http" */
	const char *authority; /* in lower case, without the scheme's usual port */
	const char *path;      /* starts with "/", and has its query but no fragment */
};

/* Reads a reference to `base`, or without one a URL in which "https://" may be left out. */
int url_parse(struct arena *arena, const char *text, const struct url *base, struct url *url);

const char *url_text(struct arena *arena, const struct url *url);
bool url_same_origin(const struct url *a, const struct url *b);
