/* Opening, appending to and rotating the audit log, and the line that a run leaves in it. */
#include "audit/audit.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/share.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/places.h"

static_assert(2 * AUDIT_SHARE_LEAD == AUDIT_FILE_SIZE, "two sessions cannot lead in one file");

#define ABRIDGED_BYTES 256
#define PATHS_LOGGED 10 /* of each list of a run's changes */
#define LOCK_TIMEOUT_MS 2000
#define ROOM_FOR_RUNS (48 << 10) /* on disk past the log's end, which only runs' lines may use */
#define ROOM_STEP (16 << 10)     /* allocated beyond the need, so that few lines must allocate */

struct file_name {
	char text[sizeof(AUDIT_OVERFLOW) + 16];
};

static struct file_name
file_name(const char *base, int age)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), age > 0 ? "%s.%d" : "%s", base, age);
	return name;
}

/* Whether `name` is the overflow's, and not the log's. */
static bool
is_overflow(const char *name)
{
	return same(name, AUDIT_OVERFLOW);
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
open_current(struct audit *audit, const char *name)
{
	struct stat status = { 0 };
	AUTO_CLOSE int fd =
		open_regular(audit->directory, name, O_RDWR | O_APPEND | O_CREAT, &status);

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
make_room(int file, const struct stat *status, off_t wanted)
{
	if (status->st_blocks * S_BLKSIZE < status->st_size + wanted &&
	    fallocate(file, FALLOC_FL_KEEP_SIZE, status->st_size, wanted + ROOM_STEP) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return cannot_write(-errno);
	return 0;
}

static int
reserve_room(int file)
{
	struct rlimit largest;
	struct stat status;

	if (fstat(file, &status) < 0 || getrlimit(RLIMIT_FSIZE, &largest) < 0)
		return cannot_examine();
	if ((rlim_t)status.st_size + ROOM_FOR_RUNS + ROOM_STEP > largest.rlim_cur)
		return error_set(-EFBIG,
				 "the audit log may not grow, under this limit on the size "
				 "of files. Raise `ulimit -f`, or set it inside the sandbox.");
	return make_room(file, &status, ROOM_FOR_RUNS);
}

int
audit_open(struct audit *audit)
{
	struct audit opened = { place_open(PLACE_STATE), -1 };
	int status;

	TRY(opened.directory);
	status = open_current(&opened, AUDIT_NAME);
	if (status == 0)
		status = reserve_room(opened.file);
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
	uint64_t deadline = clock_now_ms() + LOCK_TIMEOUT_MS;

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
rotate(int directory, const char *name)
{
	int gap = 1, files = is_overflow(name) ? AUDIT_OVERFLOW_FILES : AUDIT_FILES;

	while (gap < files - 1 && faccessat(directory, file_name(name, gap).text, F_OK, 0) == 0)
		gap++;
	for (int age = gap; age > 0; age--)
		if (renameat(directory, file_name(name, age - 1).text, directory,
			     file_name(name, age).text) &&
		    errno != ENOENT)
			return false;
	return true;
}

/*
 * Makes audit->file the file that now bears `name`, locked and not full, and describes it in
 * `held`. If it cannot be locked or rotated it grows on: that is better than losing the line.
 */
static int
claim(struct audit *audit, const char *name, struct stat *held)
{
	if (audit->file < 0)
		TRY(open_current(audit, name));
	for (int tries = 100;; tries--) {
		bool locked = lock(audit->file), current;
		struct stat named;

		if (fstat(audit->file, held) < 0)
			return cannot_examine();
		current = fstatat(audit->directory, name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
			  same_file(held, &named);
		if (current && locked && held->st_size >= AUDIT_FILE_SIZE)
			current = !rotate(audit->directory, name);
		if (current || tries == 0)
			return 0;
		flock(audit->file, LOCK_UN);
		TRY(open_current(audit, name));
	}
}

/*
 * Writes to a locked file, unless that would leave it less than `spared` bytes of room. `line`
 * starts with a newline, which is written only to end a line that a full disk tore.
 */
static int
write_line(int file, const struct stat *status, const struct buffer *line, off_t spared)
{
	char last = '\n';
	bool torn = status->st_size > 0 &&
		    (pread(file, &last, 1, status->st_size - 1) != 1 || last != '\n');
	size_t skipped = torn ? 0 : 1;
	int code;

	TRY(make_room(file, status, (off_t)buffer_length(line) + spared));
	code = fd_write_all(file, buffer_bytes(line) + skipped, buffer_length(line) - skipped);
	return code < 0 ? cannot_write(code) : 0;
}

static int
write_overflow(int directory, const struct buffer *line)
{
	struct audit overflow = { directory, -1 };
	struct stat status = { 0 };
	int code = claim(&overflow, AUDIT_OVERFLOW, &status);

	if (code == 0)
		code = write_line(overflow.file, &status, line, 0);
	fd_close(&overflow.file);
	return code;
}

/*
 * Only one session can pass its share of one file of the log. So each new file starts a new
 * overflow, and a session that fills the overflow rotates no lines away but its own.
 */
static void
retire_overflow(int directory)
{
	if (faccessat(directory, AUDIT_OVERFLOW, F_OK, 0) < 0)
		return;
	for (int age = AUDIT_HISTORY_MAX - 1; age >= AUDIT_OVERFLOW_FILES; age--)
		(void)renameat(directory,
			       file_name(AUDIT_OVERFLOW, age - AUDIT_OVERFLOW_FILES).text,
			       directory, file_name(AUDIT_OVERFLOW, age).text);
}

/* A line that the overflow cannot take goes to the log after all. */
static int
write_current(struct audit *audit, const json_t *fields, const struct buffer *line, off_t spared)
{
	struct stat status = { 0 };
	int code = 0;

	TRY(claim(audit, AUDIT_NAME, &status));
	if (status.st_size == 0)
		retire_overflow(audit->directory);
	if (audit_share_take(audit->directory, status.st_size == 0, fields, buffer_length(line)) ||
	    write_overflow(audit->directory, line) < 0)
		code = write_line(audit->file, &status, line, spared);
	flock(audit->file, LOCK_UN);
	return code;
}

/* The room that audit_open() set aside stays with its file, though that may have been rotated. */
static int
write_reserved(int file, const struct buffer *line)
{
	struct stat status;
	int code = -ENOENT;

	(void)lock(file);
	if (fstat(file, &status) == 0 && status.st_nlink > 0)
		code = write_line(file, &status, line, 0);
	flock(file, LOCK_UN);
	return code;
}

static int
add_to_line(const char *bytes, size_t length, void *line)
{
	return buffer_add(line, bytes, length) < 0 ? -1 : 0;
}

/* jansson escapes the C0 controls, and with JSON_ENSURE_ASCII all else that steers a terminal. */
static int
format_line(struct buffer *line, const char *event, json_t *fields)
{
	AUTO_JSON json_t *object = must(json_pack("{si ss ss}", "version", AUDIT_VERSION, "time",
						  clock_timestamp().text, "event", event));

	if (json_object_update_missing(object, fields) < 0 || buffer_add(line, "\n", 1) < 0 ||
	    json_dump_callback(object, add_to_line, line, JSON_COMPACT | JSON_ENSURE_ASCII) < 0 ||
	    buffer_add(line, "\n", 1) < 0)
		return error_set(-EMSGSIZE, "a `%s` event does not fit a line of the audit log.",
				 event);
	return 0;
}

int
audit_append(struct audit *audit, const char *event, json_t *fields)
{
	AUTO_BUFFER struct buffer line = { .limit = AUDIT_LINE_MAX };

	TRY(format_line(&line, event, fields));
	return write_current(audit, fields, &line, ROOM_FOR_RUNS);
}

/* Only a `run` line may use the room that audit_open() set aside on disk. */
static int
append_run(const struct audit *audit, json_t *fields)
{
	AUTO_BUFFER struct buffer line = { .limit = AUDIT_LINE_MAX };
	struct audit current = { audit->directory, -1 };
	int code;

	TRY(format_line(&line, "run", fields));
	code = write_current(&current, fields, &line, 0);
	fd_close(&current.file);
	return code < 0 && write_reserved(audit->file, &line) < 0 ? code : 0;
}

/*
 * Newest first is the way that rotation moves the files, so one that goes on meanwhile can show
 * us a file twice, but cannot slip one past us.
 */
int
audit_open_history(int directory, const char *name, int files[AUDIT_HISTORY_MAX])
{
	struct stat previous = { 0 }, status = { 0 };
	int found[AUDIT_HISTORY_MAX], count = 0;

	for (int age = 0; age < (is_overflow(name) ? AUDIT_HISTORY_MAX : AUDIT_FILES); age++) {
		AUTO_CLOSE int fd =
			open_regular(directory, file_name(name, age).text, O_RDONLY, &status);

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

/* A refused request may hold text of any length, and must still be logged. */
static json_t *
bounded_text(const char *text, size_t limit)
{
	AUTO_FREE char *start = text ? must(strndup(text, limit)) : NULL;

	return json_from_text(start);
}

static json_t *
bounded_argv(const struct strings *argv, size_t room, bool *truncated)
{
	json_t *array = must(json_array());

	FOR_EACH_IN(argument, *argv) {
		size_t size = strnlen(*argument, room) + 1;

		if (room > 0)
			json_array_append_new(array, bounded_text(*argument, room - 1));
		if (size > room) {
			*truncated = true;
			break;
		}
		room -= size;
	}
	return array;
}

json_t *
audit_describe(const struct sandbox_plan *plan, const struct command_plan *command)
{
	const struct plan_origin *origin = &plan->origin;
	bool truncated = false;
	json_t *argv = bounded_argv(&command->argv, AUDIT_ARGV_BYTES, &truncated);
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "agent", bounded_text(origin->agent, NAME_MAX) },
		{ "trust", bounded_text(origin->trust, NAME_MAX) },
		{ "session", bounded_text(origin->session, NAME_MAX) },
		{ "uid", json_integer(geteuid()) },
		{ "argv", argv },
		{ "argv_truncated", json_boolean(truncated) },
		{ "workdir", bounded_text(plan->workdir, PATH_MAX) },
		{ "grants", json_from_strings(&origin->grants) },
	};
	json_t *object = must(json_object());

	FOR_EACH(field, fields)
		json_object_set_new_nocheck(object, field->name, must(field->value));
	return object;
}

static void
keep_paths(json_t *line, size_t count)
{
	json_t *changes = json_object_get(line, "changes");
	json_t *const lists[] = { json_object_get(changes, "added"),
				  json_object_get(changes, "modified"),
				  json_object_get(changes, "deleted"),
				  json_object_get(changes, "skipped"),
				  json_object_get(line, "held") };

	FOR_EACH(list, lists) {
		if (json_array_size(*list) > count && json_is_object(changes))
			json_object_set_new(changes, "truncated", json_true());
		while (json_array_size(*list) > count)
			json_array_remove(*list, json_array_size(*list) - 1);
	}
}

/* Cuts the parts whose size the command or its author chooses. */
static void
abridge(json_t *line, const struct command_plan *command)
{
	bool truncated = false;

	json_object_set_new(line, "argv", bounded_argv(&command->argv, ABRIDGED_BYTES, &truncated));
	json_object_set_new(line, "argv_truncated", json_boolean(truncated));
	json_array_clear(json_object_get(json_object_get(line, "egress"), "denied"));
	json_array_clear(json_object_get(line, "hints"));
	keep_paths(line, 0);
	json_object_set_new(line, "abridged", json_true());
}

int
audit_run(struct audit *audit, const struct sandbox_plan *plan, const struct command_plan *command,
	  const struct result *result)
{
	AUTO_JSON json_t *object = audit_describe(plan, command);
	AUTO_JSON json_t *ending = json_from_result(plan, result);

	json_object_update_missing(object, ending);
	keep_paths(object, PATHS_LOGGED);
	if (append_run(audit, object) == 0)
		return 0;
	abridge(object, command);
	return append_run(audit, object);
}
