#include "audit/reader.h"

#include <sys/stat.h>

#include "base/fd.h"
#include "plan/json.h"

/* One reading of the log's files, or of the overflow's. */
struct pass {
	FILE *unnamed[AUDIT_HISTORY_MAX]; /* rotated away since the last, so older than any named
					     one */
	FILE **named;
	int count, at; /* of the named; and a place in both arrays, taken as one */
	json_t *line;  /* the next, or NULL at the end */
};

static void
close_files(FILE *files[AUDIT_HISTORY_MAX])
{
	for (int i = 0; i < AUDIT_HISTORY_MAX; i++)
		if (files[i])
			(void)fclose(TAKE(files[i]));
}

static bool
is_open_as(FILE *file, int fd)
{
	struct stat a, b;

	return file && fstat(fileno(file), &a) == 0 && fstat(fd, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/* Swaps `fd` for a stream: the one that has read that file before, or a new one. */
static FILE *
take_stream(struct pass *pass, int fd)
{
	FOR_EACH(file, pass->unnamed) {
		if (is_open_as(*file, fd)) {
			fd_close(&fd);
			return TAKE(*file);
		}
	}
	return must(fdopen(fd, "r"));
}

static void
resume(FILE *file)
{
	struct stat status;

	clearerr(file);
	if (fstat(fileno(file), &status) == 0 && status.st_size < ftello(file))
		(void)fseeko(file, 0, SEEK_SET); /* somebody emptied it */
}

/* Leaves *line NULL at the file's end. */
static int
read_line(struct audit_reader *reader, FILE *file, bool patient, json_t **line)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	ssize_t length;

	while ((length = getline(&text, &size, file)) > 0) {
		AUTO_JSON json_t *parsed = NULL;

		if (patient && text[length - 1] != '\n') {
			(void)fseeko(file, -length, SEEK_CUR);
			break;
		}
		parsed = json_loadb(text, length, JSON_ALLOW_NUL, NULL);
		if (json_is_object(parsed)) {
			*line = TAKE(parsed);
			break;
		}
		reader->damaged += !same(text, "\n");
	}
	return ferror(file) ? error_set(-errno, "cannot read the audit log: %m.") : 0;
}

static int
advance(struct audit_reader *reader, struct pass *pass)
{
	int end = AUDIT_HISTORY_MAX + pass->count;

	json_decref(TAKE(pass->line));
	for (; pass->at < end; pass->at++) {
		bool named = pass->at >= AUDIT_HISTORY_MAX;
		FILE *file =
			named ? pass->named[pass->at - AUDIT_HISTORY_MAX] : pass->unnamed[pass->at];
		bool patient = reader->patient && named && pass->at == end - 1;

		if (file)
			TRY(read_line(reader, file, patient, &pass->line));
		if (pass->line)
			break;
	}
	return 0;
}

static int
open_history(const char *path, const char *name, int fds[AUDIT_HISTORY_MAX])
{
	AUTO_CLOSE int directory = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);

	if (directory == -ENOENT)
		return 0;
	if (directory < 0)
		return error_set(directory, "%m.");
	return audit_open_history(directory, name, fds);
}

static int
begin_pass(struct audit_reader *reader, struct pass *pass, const char *path, const char *name)
{
	int fds[AUDIT_HISTORY_MAX];

	TRY(pass->count = open_history(path, name, fds));
	for (int i = 0; i < AUDIT_HISTORY_MAX; i++) {
		pass->unnamed[i] = TAKE(pass->named[i]);
		if (pass->unnamed[i])
			resume(pass->unnamed[i]);
	}
	for (int i = 0; i < pass->count; i++)
		pass->named[i] = take_stream(pass, fds[i]);
	return advance(reader, pass);
}

static void
end_pass(struct pass *pass)
{
	close_files(pass->unnamed);
	json_decref(pass->line);
}

static const char *
time_of(const json_t *line)
{
	return json_get_text(line, "time") ?: "";
}

static struct pass *
earlier(struct pass *a, struct pass *b)
{
	if (!a->line || !b->line)
		return a->line ? a : b;
	return strcmp(time_of(a->line), time_of(b->line)) <= 0 ? a : b;
}

int
audit_reader_read(struct audit_reader *reader, const char *path)
{
	struct pass log = { .named = reader->log }, overflow = { .named = reader->overflow };
	int status = begin_pass(reader, &log, path, AUDIT_NAME);

	if (status == 0)
		status = begin_pass(reader, &overflow, path, AUDIT_OVERFLOW);
	while (status == 0 && (log.line || overflow.line)) {
		struct pass *next = earlier(&log, &overflow);

		reader->visit(next->line, reader->context);
		status = advance(reader, next);
	}
	end_pass(&log);
	end_pass(&overflow);
	return status;
}

void
audit_reader_close(struct audit_reader *reader)
{
	close_files(reader->log);
	close_files(reader->overflow);
}
