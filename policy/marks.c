#include "policy/marks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/listing.h"
#include "base/places.h"
#include "base/text.h"

#define FORMAT "osamark1"
#define RECORD_SIZE ((off_t)sizeof(struct marks_record))
#define RECORDS_MAX 4096

_Static_assert(sizeof(struct marks_record) == 512, "a record must not straddle two pages");

/* Makes the record that stands for a mark. Too long a text is cut. */
static struct marks_record
make_record(struct mark mark)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct marks_record record = { 0 };

	memcpy(record.format, FORMAT, sizeof(record.format));
	snprintf(record.source, sizeof(record.source), "%.*s", MARKS_NAME_MAX, mark.source);
	snprintf(record.time, sizeof(record.time), "%s", mark.time);
	snprintf(record.by, sizeof(record.by), "%s", mark.by);
	snprintf(record.check, sizeof(record.check), "%016" PRIx64,
		 text_hash(arena_printf(&arena, "%s\n%s\n%s", record.source, record.time,
					record.by)));
	return record;
}

#define TEXT_OF(arena, field) arena_copy_bytes(arena, field, strnlen(field, sizeof(field)))

static int
read_record(struct marks_file *file)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct marks_record stored, expected;
	struct mark mark;

	if (pread(file->fd, &stored, sizeof(stored), file->read) != RECORD_SIZE)
		return -EBADMSG;
	mark = (struct mark){ TEXT_OF(&arena, stored.source), TEXT_OF(&arena, stored.time),
			      TEXT_OF(&arena, stored.by) };
	expected = make_record(mark);
	if (memcmp(&stored, &expected, sizeof(stored)) != 0)
		return -EBADMSG;
	marks_add(&file->arena, &file->marks, mark);
	file->read += RECORD_SIZE;
	return 0;
}

static int
read_new_records(struct marks_file *file)
{
	struct stat status;

	if (fstat(file->fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (file->session && status.st_nlink == 0) || status.st_size < file->read ||
	    status.st_size > RECORDS_MAX * RECORD_SIZE)
		return -EBADMSG;
	while (file->read < status.st_size)
		TRY(read_record(file));
	return 0;
}

int
marks_refresh(struct marks_file *file)
{
	if (read_new_records(file) == 0)
		return 0;
	if (!file->session)
		return error_set(-EBADMSG, "the run's marks cannot be read. Start a new run.");
	return error_set(
		-EBADMSG,
		"the marks of the session %s are damaged or from a newer Osabox, so it is "
		"not known what the session has met. Use another --session, or ask a human "
		"to run: osaboxctl sources clear %s",
		file->session, file->session);
}

static int
cannot_keep(int code)
{
	return error_set(code,
			 "cannot keep the session's marks in " MARKS_DIRECTORY "/ of Osabox's "
			 "state directory: %m. Make it writable, with room to spare.");
}

int
marks_write(struct marks_file *file, struct mark mark)
{
	struct marks_record record;
	ssize_t written;

	TRY(marks_refresh(file));
	if (marks_find(&file->marks, mark.source))
		return 0;
	record = make_record(mark);
	written = write(file->fd, &record, sizeof(record));
	if (written != RECORD_SIZE)
		return cannot_keep(written < 0 ? -errno : -ENOSPC);
	if (fdatasync(file->fd) < 0)
		return cannot_keep(-errno);
	TRY(marks_refresh(file));
	return 1;
}

/* Only marks_open() makes it, so that marks can be read where nothing can be written. */
static int
open_directory(void)
{
	AUTO_CLOSE int state = place_open(PLACE_STATE);

	TRY(state);
	return fd_open(state, MARKS_DIRECTORY, O_RDONLY | O_DIRECTORY, 0, FD_BENEATH);
}

/* Root may share a state directory with the user whose HOME it has. */
static const char *
file_name(struct arena *arena, const char *session)
{
	return arena_printf(arena, "%u-%s", geteuid(), session);
}

/* Only the holder of the exclusive lock unlinks, so a file that has a link still has this name. */
static int
open_locked(int directory, const char *session, int flags, int lock)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *name = file_name(&arena, session);

	TRY(directory);
	for (;;) {
		AUTO_CLOSE int fd = fd_open(directory, name, flags | O_NONBLOCK,
					    flags & O_CREAT ? 0600 : 0, FD_BENEATH);
		struct stat status;

		TRY(fd);
		if (TEMP_FAILURE_RETRY(flock(fd, lock)) < 0 || fstat(fd, &status) < 0)
			return -errno;
		if (status.st_nlink > 0)
			return fd_take(&fd);
	}
}

static int
open_in_memory(void)
{
	AUTO_CLOSE int fd = memfd_create("marks", MFD_CLOEXEC);

	return fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0 ? -errno : fd_take(&fd);
}

int
marks_open(const char *session, struct marks_file *file)
{
	AUTO_CLOSE int directory = session ? place_open_state(MARKS_DIRECTORY) : -1;
	int fd = session ? open_locked(directory, session, O_RDWR | O_APPEND | O_CREAT, LOCK_SH)
			 : open_in_memory();

	if (fd < 0)
		return cannot_keep(fd);
	*file = (struct marks_file){ .fd = fd, .session = session };
	return marks_refresh(file);
}

void
marks_close(struct marks_file *file)
{
	fd_close(&file->fd);
	arena_free(&file->arena);
	*file = MARKS_FILE_NONE;
}

int
marks_read(struct arena *arena, const char *session, struct marks *marks)
{
	AUTO_CLOSE int directory = open_directory();
	struct marks_file file = { open_locked(directory, session, O_RDONLY, LOCK_SH),
				   .session = session };
	int status;

	if (file.fd < 0)
		return file.fd == -ENOENT ? 0 : cannot_keep(file.fd);
	status = marks_refresh(&file);
	if (status == 0)
		*marks = marks_copy(arena, &file.marks);
	marks_close(&file);
	return status;
}

int
marks_list(struct arena *arena, struct strings *sessions)
{
	AUTO_CLOSE int directory = open_directory();
	const char *prefix = file_name(arena, "");
	struct strings names = { 0 };
	int status;

	if (directory < 0)
		return directory == -ENOENT ? 0 : cannot_keep(directory);
	status = listing_names(arena, directory, &names);
	if (status < 0)
		return cannot_keep(status);
	FOR_EACH_IN(name, names)
		if (starts_with(*name, prefix))
			strings_add(arena, sessions, *name + strlen(prefix));
	return 0;
}

void
marks_remove_if_empty(const char *session)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = open_directory();
	AUTO_CLOSE int fd = open_locked(directory, session, O_RDWR, LOCK_EX | LOCK_NB);
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size == 0)
		unlinkat(directory, file_name(&arena, session), 0);
}

int
marks_clear(const char *session)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = open_directory();
	AUTO_CLOSE int fd = open_locked(directory, session, O_RDWR, LOCK_EX | LOCK_NB);

	if (fd == -ENOENT)
		return error_set(fd, "the session %s has no marks. See `osaboxctl sources list`.",
				 session);
	if (fd == -EWOULDBLOCK)
		return error_set(fd,
				 "the session %s is running, and still holds what it has read. End "
				 "it first: see `osaboxctl ps` and `osaboxctl kill`.",
				 session);
	if (fd < 0 || unlinkat(directory, file_name(&arena, session), 0) < 0)
		return cannot_keep(fd < 0 ? fd : -errno);
	return 0;
}
