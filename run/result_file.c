#include "run/result_file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "plan/json.h"
#include "policy/request/request.h"

/* No sandbox can put anything in these places, so their links can be followed. */
static bool
is_stream(const char *path)
{
	return !strstr(path, "..") && !path_is_within(path, "/dev/shm") &&
	       (path_is_within(path, "/dev") || path_is_within(path, "/proc/self/fd"));
}

static int
cannot_write(const struct result_file *file, int code)
{
	return error_set(code,
			 "cannot write the result to %s: %m. Give --result a file in a "
			 "directory that you can write.",
			 file->path);
}

/* Returns the descriptor that the path names, or -1. */
static int
named_descriptor(const char *path)
{
	uint64_t number;

	if (same(path, "/dev/stdout") || same(path, "/dev/stderr"))
		return same(path, "/dev/stdout") ? STDOUT_FILENO : STDERR_FILENO;
	if ((starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/fd/")) &&
	    units_parse_count(strrchr(path, '/') + 1, &number) == 0 && number <= INT_MAX)
		return (int)number;
	return -1;
}

/* Opened anew, a file would have an offset of its own, and a socket cannot be opened at all. */
static int
open_stream(const char *path)
{
	int given = named_descriptor(path);
	struct stat status;

	if (given < 0 || fstat(given, &status) < 0 ||
	    !(S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode)))
		return fd_open(AT_FDCWD, path, O_WRONLY | O_APPEND | O_NOCTTY, 0, 0);
	/* What is closed on exec is ours, and not the caller's. */
	if (fcntl(given, F_GETFD) != 0 || (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return -EBADF;
	given = fcntl(given, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return given < 0 ? -errno : given;
}

int
result_file_open(struct result_file *file, const struct sandbox_plan *plan, const char *path)
{
	AUTO_CLOSE int directory = -1;
	struct stat status;

	file->path = path;
	if (is_stream(path)) {
		file->stream = open_stream(path);
		return file->stream < 0 ? cannot_write(file, file->stream) : 0;
	}
	directory = request_open_parent(plan, path, &file->name);
	TRY(directory);
	if (faccessat(directory, ".", W_OK, AT_EACCESS) < 0 || fstat(directory, &status) < 0)
		return cannot_write(file, -errno);
	/* If we are killed, an earlier run's result must not pass for this one's. */
	if (unlinkat(directory, file->name, 0) < 0 && errno != ENOENT)
		return cannot_write(file, -errno);
	file->mode = status.st_mode & ALLPERMS;
	file->directory = fd_take(&directory);
	return 0;
}

/* A command could leave a forgery, and then lock us out of the directory. */
static void
unlock(int directory, mode_t mode)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", directory);
	if (faccessat(directory, ".", W_OK | X_OK, AT_EACCESS) < 0)
		chmod(path, mode);
}

/* Renaming replaces whatever the command left under that name, and follows none of it. */
static int
replace(int directory, const char *name, const char *text)
{
	AUTO_CLOSE int fd = -1;
	char temporary[32];
	int status;

	snprintf(temporary, sizeof(temporary), ".osabox-%08x", arc4random());
	fd = fd_open(directory, temporary, O_WRONLY | O_CREAT | O_EXCL, 0666, 0);
	TRY(fd);
	status = fd_write_all(fd, text, strlen(text));
	if (status == 0 && renameat(directory, temporary, directory, name) < 0)
		status = -errno;
	if (status < 0)
		unlinkat(directory, temporary, 0);
	return status;
}

int
result_file_write(struct result_file *file, const struct sandbox_plan *plan,
		  const struct result *result)
{
	AUTO_CLOSE int directory = fd_take(&file->directory);
	AUTO_CLOSE int stream = fd_take(&file->stream);
	AUTO_JSON json_t *object = NULL;
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *line = NULL;
	int status;

	if (directory < 0 && stream < 0)
		return 0;
	object = json_from_result(plan, result);
	text = must(json_dumps(object, JSON_ENSURE_ASCII));
	if (asprintf(&line, "%s\n", text) < 0)
		must(NULL);
	if (directory >= 0)
		unlock(directory, file->mode);
	if (stream >= 0)
		status = fd_write_all(stream, line, strlen(line));
	else
		status = replace(directory, file->name, line);
	return status < 0 ? cannot_write(file, status) : 0;
}
