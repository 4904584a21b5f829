/* The processes of a sandbox, as its /proc shows them. Any of them may vanish at any time. */
#pragma once

#include "base/buffer.h"
#include "base/listing.h"

#define PROCESS_TEXT_MAX (1 << 20) /* `status` lists up to 65536 groups */

struct process {
	int directory; /* of a thread that still has the process's memory and descriptors */
	uint64_t threads;
	uint64_t anonymous, shared, swapped, page_tables; /* bytes; shared pages count in full */
};

/* The next process but init, from a listing of /proc. Its `directory` is the caller's to close. */
bool process_next(DIR *proc, struct process *process);

/* What it holds outside files and System V segments, with shared pages divided. This is slow. */
uint64_t process_share(int proc, const struct process *process);
