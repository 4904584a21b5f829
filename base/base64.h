/* Base64 for the programs that link no TLS library. Both append to `out`. */
#pragma once

#include "base/buffer.h"

int base64_encode(const void *bytes, size_t length, struct buffer *out);

/* Takes the standard alphabet, with or without padding. -EINVAL for anything else. */
int base64_decode(const char *text, struct buffer *out);
