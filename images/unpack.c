/*
 * libarchive only reads. Each entry's parent is looked up as if the image were the root, so that
 * no symlink leads out of it, and the entry itself is always made anew.
 */
#include "images/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "base/fd.h"

#define TAR_RECORD 512
#define KEPT_MODES 0755
#define UNREADABLE (-EBADMSG) /* libarchive has the reason */

/* A file's bytes, decompressed. Only a read to the end verifies its checksums. */
struct stream {
	gzFile file;
	struct archive *reader;
	char block[65536];
};

/* libarchive knows every compression, but does not verify gzip's checksum. So zlib comes first. */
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

/* Whatever it returns, free the stream. It leaves `fd` open. */
static int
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

static ssize_t
stream_read(struct stream *stream, const void **bytes)
{
	la_int64_t offset;
	size_t length;
	int status = archive_read_data_block(stream->reader, bytes, &length, &offset);

	return status == ARCHIVE_OK ? (ssize_t)length : status == ARCHIVE_EOF ? 0 : -EBADMSG;
}

static void
stream_free(struct stream *stream)
{
	archive_read_free(stream->reader);
	gzclose(stream->file);
}

static void
reader_free(struct archive **reader)
{
	archive_read_free(*reader);
}

static void
links_free(struct archive_entry_linkresolver **links)
{
	archive_entry_linkresolver_free(*links);
}

#define AUTO_STREAM __attribute__((cleanup(stream_free)))
#define AUTO_LINKS __attribute__((cleanup(links_free)))
#define AUTO_READER __attribute__((cleanup(reader_free)))

static int
enter(int root, const char *path, int parent, const char *name, bool make)
{
	const uint64_t resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS;
	int fd;

	/* The kernel asks for another try if anything on the host was renamed during a "..". */
	do
		fd = fd_open(root, path, O_PATH | O_DIRECTORY, 0, resolve);
	while (fd == -EAGAIN);
	if (fd != -ENOENT || !make)
		return fd;
	if (mkdirat(parent, name, 0755) < 0)
		return -errno;
	return fd_open(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, 0);
}

/* Opens the directory that holds `path`. *name is "." for the root itself. */
static int
open_parent(struct arena *arena, int root, const char *path, bool make, const char **name)
{
	AUTO_CLOSE int parent = fd_open(root, ".", O_PATH | O_DIRECTORY, 0, 0);
	char *rest = arena_copy(arena, path), *part;
	const char *walked = ".";

	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	*name = ".";
	while (parent >= 0 && (part = strsep(&rest, "/"))) {
		int next;

		if (same(part, ".."))
			return -EXDEV;
		if (!*part || same(part, "."))
			continue;
		walked = arena_printf(arena, "%s/%s", walked, *name);
		next = enter(root, walked, parent, *name, make);
		fd_close(&parent);
		parent = next;
		*name = part;
	}
	return fd_take(&parent);
}

static int
report(struct import *import)
{
	if (import->progress)
		import->progress(import->entries, import->image.bytes);
	return *import->interrupted ? -EINTR : 0;
}

static int
make_file(struct import *import, struct archive *reader, struct archive_entry *entry, int parent,
	  const char *name)
{
	/* Python and make compare these. */
	const struct timespec times[] = {
		{ .tv_nsec = UTIME_OMIT },
		{ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) },
	};
	AUTO_CLOSE int fd = fd_open(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
	const void *block;
	la_int64_t offset;
	size_t length;
	int status;

	TRY(fd);
	while ((status = archive_read_data_block(reader, &block, &length, &offset)) == ARCHIVE_OK) {
		if (lseek(fd, offset, SEEK_SET) < 0)
			return -errno;
		TRY(fd_write_all(fd, block, length));
		import->image.bytes += length;
		TRY(report(import));
	}
	if (status != ARCHIVE_EOF)
		return UNREADABLE;
	if (ftruncate(fd, archive_entry_size(entry)) < 0 || futimens(fd, times) < 0 ||
	    fchmod(fd, (archive_entry_perm(entry) & KEPT_MODES) | S_IRUSR) < 0)
		return -errno;
	return 0;
}

static int
make_hard_link(struct arena *arena, int root, const char *to, int parent, const char *name)
{
	const char *old_name = NULL;
	AUTO_CLOSE int old_parent = open_parent(arena, root, to, false, &old_name);
	struct stat old, present;

	TRY(old_parent);
	/* tar stores a file that it is given twice as a link to itself. */
	if (fstatat(old_parent, old_name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
	    fstatat(parent, name, &present, AT_SYMLINK_NOFOLLOW) == 0 &&
	    old.st_ino == present.st_ino)
		return 0;
	TRY(image_delete_files(parent, name));
	return linkat(old_parent, old_name, parent, name, 0) < 0 ? -errno : 0;
}

static int
make_entry(struct import *import, struct archive *reader, struct archive_entry *entry,
	   const char *path)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *name = NULL, *hard_link = archive_entry_hardlink(entry);
	mode_t type = archive_entry_filetype(entry);
	AUTO_CLOSE int parent = open_parent(&arena, import->root, path, true, &name);

	TRY(parent);
	if (same(name, "."))
		return 0;
	import->entries++;
	/* The mount is what makes an image read-only. Its owner must fill and delete it. */
	if (type == AE_IFDIR && !hard_link) {
		mode_t mode = (archive_entry_perm(entry) & KEPT_MODES) | S_IRWXU;

		return mkdirat(parent, name, mode) < 0 && errno != EEXIST ? -errno : 0;
	}
	if (hard_link)
		return make_hard_link(&arena, import->root, hard_link, parent, name);
	TRY(image_delete_files(parent, name));
	if (type == AE_IFLNK)
		return symlinkat(archive_entry_symlink(entry) ?: "", parent, name) < 0 ? -errno : 0;
	return type == AE_IFREG ? make_file(import, reader, entry, parent, name) : 0;
}

static int
refuse_source(const struct import *import, const char *why)
{
	return error_set(UNREADABLE,
			 "cannot read %s: %s. "
			 "Name a whole tarball, or a directory all of which you can read.",
			 import->source, why ?: "it is damaged");
}

static int
copy_entry(struct import *import, struct archive *reader, struct archive_entry *entry,
	   const char *path)
{
	int status = make_entry(import, reader, entry, path);

	if (status == UNREADABLE)
		return refuse_source(import, archive_error_string(reader));
	if (status == -EXDEV)
		return error_set(status, "the entry %s of %s has \"..\" in a name. Leave it out.",
				 path, import->source);
	if (status < 0)
		return error_set(status, "cannot unpack the entry %s of %s: %m.", path,
				 import->source);
	return report(import);
}

/* Returns 1 for an entry. A name that is not ASCII draws a warning, and is kept as it is. */
static int
next_entry(const struct import *import, struct archive *reader, struct archive_entry **entry)
{
	int status = archive_read_next_header(reader, entry);

	if (status == ARCHIVE_EOF)
		return 0;
	if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(*entry))
		return refuse_source(import, archive_error_string(reader));
	return 1;
}

static la_ssize_t
read_stream(struct archive *reader, void *context, const void **bytes)
{
	struct stream *stream = context;
	ssize_t got = stream_read(stream, bytes);

	if (got < 0)
		archive_set_error(reader, EIO, "%s",
				  archive_error_string(stream->reader) ?: "it is damaged");
	return got < 0 ? ARCHIVE_FATAL : got;
}

/* libarchive takes a tarball that stops between two entries for a whole one. */
static int
check_end(const struct import *import, struct archive *reader, struct stream *stream)
{
	const void *bytes;
	ssize_t got;

	if (archive_filter_bytes(reader, 0) - archive_read_header_position(reader) < TAR_RECORD)
		return refuse_source(import, "it is cut short");
	while ((got = stream_read(stream, &bytes)) > 0)
		if (*import->interrupted)
			return -EINTR;
	return got < 0 ? refuse_source(import, archive_error_string(stream->reader)) : 0;
}

int
unpack_archive(struct import *import, int fd)
{
	AUTO_STREAM struct stream stream = { 0 };
	AUTO_READER struct archive *reader = must(archive_read_new());
	struct archive_entry *entry;
	int status;

	if (stream_open(&stream, fd) < 0)
		return refuse_source(import, archive_error_string(stream.reader));
	/* Not every format: an mtree file names files of the host for libarchive to read. */
	archive_read_support_format_tar(reader);
	if (archive_read_open(reader, &stream, NULL, read_stream, NULL) != ARCHIVE_OK)
		return refuse_source(import, archive_error_string(reader));
	while ((status = next_entry(import, reader, &entry)) > 0)
		TRY(copy_entry(import, reader, entry, archive_entry_pathname(entry)));
	return status < 0 ? status : check_end(import, reader, &stream);
}

int
unpack_decompress(struct import *import, const char *copy, const char **path)
{
	AUTO_STREAM struct stream stream = { 0 };
	AUTO_CLOSE int source = fd_open(AT_FDCWD, import->source, O_RDONLY, 0, 0);
	AUTO_CLOSE int fd = -1;
	const void *bytes;
	ssize_t got = 0;
	int status;

	if (stream_open(&stream, source) < 0)
		return refuse_source(import, archive_error_string(stream.reader));
	if (gzdirect(stream.file) && archive_filter_code(stream.reader, 0) == ARCHIVE_FILTER_NONE) {
		*path = import->source;
		return 0;
	}
	*path = copy;
	status = fd = fd_open(AT_FDCWD, copy, O_WRONLY | O_CREAT | O_EXCL, 0600, 0);
	while (status >= 0 && (got = stream_read(&stream, &bytes)) > 0)
		status = fd_write_all(fd, bytes, got);
	if (status < 0)
		return error_set(status, "cannot write %s: %m.", copy);
	return got < 0 ? refuse_source(import, archive_error_string(stream.reader)) : 0;
}

int
unpack_directory(struct import *import)
{
	AUTO_READER struct archive *reader = must(archive_read_disk_new());
	const char *top = arena_printf(&import->arena, "%s/.", import->source);
	AUTO_LINKS struct archive_entry_linkresolver *links =
		must(archive_entry_linkresolver_new());
	struct archive_entry *entry, *unused;
	struct stat tree;
	int status;

	archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR);
	archive_read_disk_set_symlink_physical(reader);
	archive_read_disk_set_behavior(reader, ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL |
						       ARCHIVE_READDISK_NO_FFLAGS);
	if (fstat(import->image.lock, &tree) < 0 ||
	    archive_read_disk_open(reader, top) != ARCHIVE_OK)
		return refuse_source(import, archive_error_string(reader));
	while ((status = next_entry(import, reader, &entry)) > 0) {
		AUTO_FREE char *path = NULL;

		if (archive_entry_dev(entry) == tree.st_dev &&
		    (ino_t)archive_entry_ino64(entry) == tree.st_ino)
			return error_set(-EINVAL,
					 "%s holds the store of images. Name another directory.",
					 import->source);
		archive_read_disk_descend(reader);
		path = must(strdup(archive_entry_pathname(entry) + strlen(top)));
		archive_entry_copy_pathname(entry, path);
		if (archive_entry_filetype(entry) == AE_IFREG)
			archive_entry_linkify(links, &entry, &unused);
		TRY(copy_entry(import, reader, entry, path));
	}
	return status;
}
