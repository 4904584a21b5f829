#include "plan/audit/reader.h"

#include <sys/stat.h>

#include "base/fd.h"

static bool
is_open_as(FILE *file, int fd)
{
	struct stat a, b;

	return file && fstat(fileno(file), &a) == 0 && fstat(fd, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Swaps `fd` for a stream: the one that has read that file before, or a new one. */
static FILE *
take_stream(struct audit_reader *reader, int fd)
{
	FOR_EACH(file, reader->files) {
		if (is_open_as(*file, fd)) {
			fd_close(&fd);
			return TAKE(*file);
		}
	}
	return must(fdopen(fd, "r"));
}

static int
read_on(struct audit_reader *reader, FILE *file, bool patient)
{
	AUTO_FREE char *text = NULL;
	struct stat status;
	size_t size = 0;
	ssize_t length;

	clearerr(file);
	if (fstat(fileno(file), &status) == 0 && status.st_size < ftello(file))
		(void)fseeko(file, 0, SEEK_SET); /* somebody emptied it */
	while ((length = getline(&text, &size, file)) > 0) {
		AUTO_JSON json_t *line = NULL;

		if (patient && text[length - 1] != '\n') {
			(void)fseeko(file, -length, SEEK_CUR);
			break;
		}
		line = json_loadb(text, length, JSON_ALLOW_NUL, NULL);
		if (json_is_object(line))
			reader->visit(line, reader->context);
		else
			reader->damaged += !same(text, "\n");
	}
	return ferror(file) ? error_set(-errno, "cannot read the audit log: %m.") : 0;
}

static int
open_history(const char *path, int fds[AUDIT_FILES])
{
	AUTO_CLOSE int directory = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);

	if (directory == -ENOENT)
		return 0;
	if (directory < 0)
		return error_set(directory, "%m.");
	return audit_open_history(directory, fds);
}

int
audit_reader_read(struct audit_reader *reader, const char *path)
{
	FILE *named[AUDIT_FILES] = { 0 };
	int fds[AUDIT_FILES], count = open_history(path, fds), status = 0;

	TRY(count);
	for (int i = 0; i < count; i++)
		named[i] = take_stream(reader, fds[i]);
	/* Those that are left have lost their names, and are older than any that has one. */
	FOR_EACH(file, reader->files)
		if (*file)
			status = status ?: read_on(reader, *file, false);
	audit_reader_close(reader);
	memcpy(reader->files, named, sizeof(named));
	for (int i = 0; i < count; i++)
		status = status ?: read_on(reader, named[i], reader->patient && i == count - 1);
	return status;
}

void
audit_reader_close(struct audit_reader *reader)
{
	FOR_EACH(file, reader->files)
		if (*file)
			(void)fclose(TAKE(*file));
}
