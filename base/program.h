/* Other programs. No message is recorded. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/buffer.h"

#define PROGRAM_FDS_MAX 8

struct program {
	const char *const *argv;  /* argv[0] is its path, unless `file` or `path` is given */
	char *const *environment; /* NULL for none */
	int file;                 /* a descriptor of the program, or 0 */
	const char *path;
	const char *directory;    /* to start in, or NULL */
	int fds[PROGRAM_FDS_MAX]; /* its descriptors from 0 on; -1 gives /dev/null */
	size_t extra_fds;         /* how many of those follow the three streams */
	bool keeps_fds;           /* it also gets ours that lack FD_CLOEXEC; otherwise no others */
	bool own_session;
};

/* Returns its pid once it has been executed. It starts with no signal blocked. */
pid_t program_start(const struct program *program);

/* The child's wait status, or -1 if there is none to have. Passes over a pid below 1. */
int program_wait(pid_t child);

/*
 * The path of another package's program, or NULL. The caller's PATH is not used: it may name a
 * directory, such as .venv/bin, that a sandbox can write.
 */
#define PROGRAM_SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin"
const char *program_find_system(struct arena *arena, const char *name);

/* Finds the file that execvp() would try, by this process's PATH. */
bool program_find(const char *command, char path[PATH_MAX]);

/*
 * For what would take a shared library: runs it with no environment, and `input` (or -1) as its
 * stdin, and gathers what it prints.
 */
int program_ask(const char *const argv[], int input, struct buffer *answer);

struct program_children {
	pid_t *items; /* the eldest first */
	size_t count;
};

/* Those of the thread that has this path below /proc. None if it fails. */
int program_list_children(struct arena *arena, const char *thread,
			  struct program_children *children);

struct process_facts {
	pid_t pid, parent;
	uint64_t resident; /* pages */
};

/* False if there is no such process. */
bool program_read_facts(pid_t pid, struct process_facts *facts);

struct process_list {
	struct process_facts *items;
	size_t count;
};

void program_list_all(struct arena *arena, struct process_list *processes); /* that /proc shows */
