/* libarchive knows every compression, but does not verify gzip's checksum. So zlib comes first. */
#include "images/stream.h"

#include <fcntl.h>

#include "base/error.h"

static la_ssize_t
read_file(struct archive *reader, void *context, const void **bytes)
{
	struct stream *stream = context;
	int got = gzread(stream->file, stream->block, sizeof(stream->block)), code;

	*bytes = stream->block;
	gzerror(stream->file, &code);
	if (code == Z_OK)
		return got;
	archive_set_error(reader, EIO, "%s",
			  code == Z_ERRNO ? strerror(errno) : "it is damaged, or cut short");
	return ARCHIVE_FATAL;
}

int
stream_open(struct stream *stream, int fd)
{
	struct archive_entry *entry;

	stream->reader = must(archive_read_new());
	stream->file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
	archive_read_support_filter_all(stream->reader);
	archive_read_support_format_raw(stream->reader);
	if (!stream->file ||
	    archive_read_open(stream->reader, stream, NULL, read_file, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(stream->reader, &entry) != ARCHIVE_OK)
		return -EBADMSG;
	return 0;
}

ssize_t
stream_read(struct stream *stream, const void **bytes)
{
	la_int64_t offset;
	size_t length;
	int status = archive_read_data_block(stream->reader, bytes, &length, &offset);

	return status == ARCHIVE_OK ? (ssize_t)length : status == ARCHIVE_EOF ? 0 : -EBADMSG;
}

void
stream_free(struct stream *stream)
{
	archive_read_free(stream->reader);
	gzclose(stream->file);
}

bool
stream_is_compressed(struct stream *stream)
{
	return !gzdirect(stream->file) ||
	       archive_filter_code(stream->reader, 0) != ARCHIVE_FILTER_NONE;
}

const char *
stream_fault(struct stream *stream)
{
	return archive_error_string(stream->reader);
}
