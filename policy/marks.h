/*
 * The files in which sessions' marks are kept: marks/UID-SESSION below the state directory. A file
 * is a row of records, and only grows. Each record is added by one write() with O_APPEND and lies
 * within one page, so writers need no lock, and no reader sees a part of one. A run holds a shared
 * lock on its file, which only keeps it from being cleared.
 */
#pragma once

#include <sys/types.h>

#include "plan/marks.h"

#define MARKS_DIRECTORY "marks"
#define MARKS_NAME_MAX 128

struct marks_record {
	char format[8]; /* "osamark1", with no NUL */
	char check[24]; /* in hexadecimal, text_hash() of the other three with newlines between */
	char source[MARKS_NAME_MAX + 8], time[32], by[312];
};

/* Start from MARKS_FILE_NONE, or set `fd` and `session` for a file that another has opened. */
struct marks_file {
	int fd;
	const char
		*session;   /* NULL for a run that is its own session: the file is then in memory */
	struct marks marks; /* as of the last marks_refresh() */
	struct arena arena; /* the rest is private */
	off_t read;
};

#define MARKS_FILE_NONE ((struct marks_file){ .fd = -1 })

/* Makes the file if need be. `session` must outlast it. */
int marks_open(const char *session, struct marks_file *file);
void marks_close(struct marks_file *file);

/* Reads what has been added. Costs one fstat() if nothing has. */
int marks_refresh(struct marks_file *file);

/* Returns 1 once the mark is on disk, or 0 if the session has that source already. */
int marks_write(struct marks_file *file, struct mark mark);

/* Makes nothing. A session with no file has no marks. */
int marks_read(struct arena *arena, const char *session, struct marks *marks);

/* The caller's sessions that have a file, sorted. */
int marks_list(struct arena *arena, struct strings *sessions);
int marks_clear(const char *session);

/* Does nothing while a run of the session has the file open. */
void marks_remove_if_empty(const char *session);
