/* The path of a request, as an origin will understand it. */
#pragma once

#include "base/macros.h"

/* Whether it can stand in a request line at all: "/...", with no blank or control character. */
bool url_path_is_valid(const char *path);

/* Without its query, and with each %XX decoded once. The caller frees it. */
char *url_path_decode(const char *path);

/* NULL if every server finds the same segments in it, else what stands in the way. */
const char *url_path_ambiguity(const char *path);
