/*
 * The work directory's snapshot and check for one of a session's commands. Each is made by a child
 * process, since the session must go on serving meanwhile.
 */
#pragma once

#include "base/channel.h"
#include "workspace/guard.h"

struct checker {
	struct guard guard;
	int fd; /* on which the child reports; -1 while there is none */
	pid_t child;
	struct message incoming;
};

#define CHECKER_NONE ((struct checker){ .fd = -1 })

/* After one of these has succeeded, call checker_hear() whenever `fd` is readable. */
int checker_begin(struct checker *checker);
int checker_check(struct checker *checker, enum guard_end end);

/*
 * Returns 1 while the child is at work, with *progress set if it has told of any. Then it returns
 * what guard_begin() has, or 0, and adds to the news.
 */
int checker_hear(struct checker *checker, struct arena *arena, struct guard_news *news,
		 const char **progress);

void checker_free(struct checker *checker);
