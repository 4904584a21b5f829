/* --result FILE, which may lie where the command can write. */
#pragma once

#include "plan/result.h"

struct result_file {
	const char *path, *name;
	int directory; /* in which a regular file is replaced whole, or -1 */
	uint32_t mode; /* of that directory, before the run */
	int stream;    /* for /dev/stderr, /dev/fd/N and the like, or -1 */
};

#define RESULT_FILE_NONE ((struct result_file){ .directory = -1, .stream = -1 })

/* Before the run: settles where the result will go, and that it can. */
int result_file_open(struct result_file *file, const struct sandbox_plan *plan, const char *path);

/* After the run. Closes the file, and does nothing if it was never opened. */
int result_file_write(struct result_file *file, const struct sandbox_plan *plan,
		      const struct result *result);
