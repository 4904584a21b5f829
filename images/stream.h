/* A file's bytes, decompressed. Only a read to the end verifies its checksums. */
#pragma once

#include <archive.h>
#include <zlib.h>

#include "base/macros.h"

#define STREAM_BLOCK_SIZE 65536

struct stream {
	gzFile file; /* all of it is private */
	struct archive *reader;
	char block[STREAM_BLOCK_SIZE];
};

/* These record no message. Whatever stream_open() returns, free the stream. It leaves `fd` open. */
int stream_open(struct stream *stream, int fd);
ssize_t stream_read(struct stream *stream, const void **bytes); /* 0 at the end */
void stream_free(struct stream *stream);

bool stream_is_compressed(struct stream *stream);
const char *stream_fault(struct stream *stream); /* or NULL */

#define AUTO_STREAM __attribute__((cleanup(stream_free)))
