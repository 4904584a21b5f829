/* The ways in which an origin may spell a value that it echoes. */
#pragma once

#include "base/buffer.h"

/* Appends the spelling with this number, counted from 0. False when there are no more. */
bool encoding_spell(size_t number, const char *text, struct buffer *out);

/* These append to `out`. Decoding does without the padding, and gives -EINVAL for other text. */
int encoding_to_base64(const struct buffer *bytes, struct buffer *out);
int encoding_from_base64(const char *text, struct buffer *out);

/* For a buffer that holds a spelling of something that is itself bounded. */
#define ENCODING_MAX (SIZE_MAX / 8)
