/* Reads the audit log with its overflow, and then whatever has been added, across rotations. */
#pragma once

#include <stdio.h>

#include "audit/audit.h"

/* Set the first three fields, and leave the rest zero. */
struct audit_reader {
	void (*visit)(json_t *line, void *context);
	void *context;
	bool patient; /* an unfinished last line may yet be finished: leave it for the next read */
	size_t damaged; /* lines that were not JSON objects */
	/* Held open, so that their inode numbers cannot pass to new files. */
	FILE *log[AUDIT_HISTORY_MAX], *overflow[AUDIT_HISTORY_MAX];
};

/* Visits each line of the log in `path` that it has not yet, oldest first. No log is no lines. */
int audit_reader_read(struct audit_reader *reader, const char *path);

void audit_reader_close(struct audit_reader *reader);
