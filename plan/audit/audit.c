/* The audit log's files: opening, appending and rotating. */
#include "plan/audit/audit.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"

#define LOCK_PATIENCE_MS 2000
#define ROOM_NEEDED (16 << 10) /* more than nearly any line */
#define ROOM_TAKEN (64 << 10)

struct file_name {
	char text[sizeof(AUDIT_NAME) + 16];
};

static struct file_name
file_name(int age)
{
	struct file_name name = { AUDIT_NAME };

	if (age > 0)
		snprintf(name.text, sizeof(name.text), AUDIT_NAME ".%d", age);
	return name;
}

static bool
same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* O_NONBLOCK, because a FIFO in the log's place would hold open() for ever. */
static int
open_regular(int directory, const char *name, int flags, struct stat *status)
{
	AUTO_CLOSE int fd = fd_open(directory, name, flags | O_NONBLOCK | O_NOCTTY,
				    flags & O_CREAT ? 0600 : 0, RESOLVE_NO_SYMLINKS);

	if (fd == -ELOOP || (fd >= 0 && (fstat(fd, status) < 0 || !S_ISREG(status->st_mode))))
		return error_set(-EINVAL,
				 "%s in Osabox's state directory is not a regular file. "
				 "Move it away.",
				 name);
	if (fd < 0)
		return error_set(fd,
				 "cannot open %s in Osabox's state directory: %m. Put that right, "
				 "or set XDG_STATE_HOME to another directory.",
				 name);
	return fd_take(&fd);
}

static int
open_current(struct audit *audit)
{
	struct stat status = { 0 };
	AUTO_CLOSE int fd =
		open_regular(audit->directory, AUDIT_NAME, O_RDWR | O_APPEND | O_CREAT, &status);

	TRY(fd);
	if ((status.st_mode & 0777) != 0600)
		(void)fchmod(fd, 0600); /* some file systems have no modes */
	fd_close(&audit->file);
	audit->file = fd_take(&fd);
	return 0;
}

static int
cannot_examine(void)
{
	return error_set(-errno, "cannot examine the audit log: %m.");
}

static int
cannot_write(int code)
{
	return error_set(code, "cannot write to the audit log: %m. Make room for "
			       "Osabox's state directory.");
}

/* A full disk lets a file be opened. Where the file system cannot set room aside, we go without. */
static int
reserve_room(int file)
{
	struct rlimit largest;
	struct stat status;

	if (fstat(file, &status) < 0 || getrlimit(RLIMIT_FSIZE, &largest) < 0)
		return cannot_examine();
	if ((rlim_t)status.st_size + ROOM_TAKEN > largest.rlim_cur)
		return error_set(-EFBIG,
				 "the audit log may not grow, under this limit on the size "
				 "of files. Raise `ulimit -f`, or set it inside the sandbox.");
	if (status.st_blocks * S_BLKSIZE < status.st_size + ROOM_NEEDED &&
	    fallocate(file, FALLOC_FL_KEEP_SIZE, status.st_size, ROOM_TAKEN) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return cannot_write(-errno);
	return 0;
}

int
audit_open(struct audit *audit)
{
	struct audit opened = { place_open(PLACE_STATE), -1 };
	int status;

	TRY(opened.directory);
	status = open_current(&opened) ?: reserve_room(opened.file);
	if (status < 0)
		audit_close(&opened);
	else
		*audit = opened;
	return status;
}

void
audit_close(struct audit *audit)
{
	fd_close(&audit->file);
	fd_close(&audit->directory);
}

/* The holder may have been stopped, so the wait has an end. */
static bool
lock(int file)
{
	uint64_t deadline = clock_now_ms() + LOCK_PATIENCE_MS;

	while (flock(file, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || clock_now_ms() >= deadline)
			return false;
		usleep(500);
	}
	return true;
}

/*
 * The locked file moves last: until then nobody can make a new one, and rotate that. If it cannot
 * be moved it leaves a gap, and the files beyond a gap stay, so no later try pushes another out.
 */
static bool
rotate(int directory)
{
	int gap = 1;

	while (gap < AUDIT_FILES - 1 && faccessat(directory, file_name(gap).text, F_OK, 0) == 0)
		gap++;
	for (int age = gap; age > 0; age--)
		if (renameat(directory, file_name(age - 1).text, directory, file_name(age).text) &&
		    errno != ENOENT)
			return false;
	return true;
}

/*
 * Makes audit->file the file that now bears the log's name, locked and with room, and gives its
 * size. If it cannot be locked or rotated it grows on: that is better than losing the line.
 */
static int
claim(struct audit *audit, off_t *size)
{
	if (audit->file < 0)
		TRY(open_current(audit));
	for (int tries = 100;; tries--) {
		bool locked = lock(audit->file), current;
		struct stat held, named;

		if (fstat(audit->file, &held) < 0)
			return cannot_examine();
		current = fstatat(audit->directory, AUDIT_NAME, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
			  same_file(&held, &named);
		if (current && locked && held.st_size >= AUDIT_FILE_SIZE)
			current = !rotate(audit->directory);
		if (current || tries == 0) {
			*size = held.st_size;
			return 0;
		}
		flock(audit->file, LOCK_UN);
		TRY(open_current(audit));
	}
}

/* `line` starts with a newline, which is written only to end a line that a full disk tore. */
static int
write_line(struct audit *audit, struct buffer *line)
{
	char last = '\n';
	off_t size = 0;
	int status;

	TRY(claim(audit, &size));
	if (size == 0 || (pread(audit->file, &last, 1, size - 1) == 1 && last == '\n'))
		buffer_drop(line, 1);
	status = fd_write_all(audit->file, buffer_bytes(line), buffer_length(line));
	flock(audit->file, LOCK_UN);
	return status < 0 ? cannot_write(status) : 0;
}

static int
add_to_line(const char *bytes, size_t length, void *line)
{
	return buffer_add(line, bytes, length) < 0 ? -1 : 0;
}

/* jansson escapes the C0 controls, and with JSON_ENSURE_ASCII all else that steers a terminal. */
int
audit_append(struct audit *audit, const char *event, json_t *fields)
{
	AUTO_BUFFER struct buffer line = { .limit = AUDIT_LINE_MAX };
	AUTO_JSON json_t *object = must(json_pack("{si ss ss}", "version", AUDIT_VERSION, "time",
						  clock_timestamp().text, "event", event));

	if (json_object_update_missing(object, fields) < 0 || buffer_add(&line, "\n", 1) < 0 ||
	    json_dump_callback(object, add_to_line, &line, JSON_COMPACT | JSON_ENSURE_ASCII) < 0 ||
	    buffer_add(&line, "\n", 1) < 0)
		return error_set(-EMSGSIZE, "a `%s` event does not fit a line of the audit log.",
				 event);
	return write_line(audit, &line);
}

/*
 * Newest first is the way that rotation moves the files, so one that goes on meanwhile can show
 * us a file twice, but cannot slip one past us.
 */
int
audit_open_history(int directory, int files[AUDIT_FILES])
{
	struct stat previous = { 0 }, status = { 0 };
	int found[AUDIT_FILES], count = 0;

	for (int age = 0; age < AUDIT_FILES; age++) {
		AUTO_CLOSE int fd = open_regular(directory, file_name(age).text, O_RDONLY, &status);

		if (fd < 0 && fd != -ENOENT) {
			while (count > 0)
				fd_close(&found[--count]);
			return fd;
		}
		if (fd >= 0 && !same_file(&status, &previous)) {
			found[count++] = fd_take(&fd);
			previous = status;
		}
	}
	for (int i = 0; i < count; i++)
		files[i] = found[count - 1 - i];
	return count;
}
