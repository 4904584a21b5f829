/* Descriptors. Each function returns a negative errno and records no message. */
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/types.h>

#include "base/macros.h"

/* Closes *fd if it is open, and leaves -1 there. errno is kept. */
void fd_close(int *fd);

#define AUTO_CLOSE __attribute__((cleanup(fd_close)))

/* Hands a descriptor over, so that its cleanup attribute no longer fires. */
static inline int
fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* For a file in one of Osabox's own directories, where no link belongs. */
#define FD_BENEATH (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

/* openat2() with O_CLOEXEC. `resolve` is a set of RESOLVE_* flags. */
int fd_open(int directory, const char *path, int flags, mode_t mode, uint64_t resolve);

/* Opens the directory `name` in `parent`, making it (mode 0700) if need be. It follows no link. */
int fd_private_directory(int parent, const char *name);

int fd_write_all(int fd, const void *bytes, size_t length);

/* For the kernel's small files: one read() into a string, or one write() of it. */
ssize_t fd_read_file(int directory, const char *path, char *text, size_t size);
int fd_write_file(int directory, const char *path, const char *format, ...) PRINTF_LIKE(3);

/* Whether one of the poll() `events`, or a hang-up, comes by `deadline` (base/clock.h). */
bool fd_await(int fd, short events, uint64_t deadline);

struct descriptors {
	int *items;
	size_t count;
};

/*
 * Makes to[i] a copy of from[i] that outlasts exec, or /dev/null where that is -1. The two lists
 * may overlap in any way. `to` may be NULL for 0, 1, 2 and so on. `from` is overwritten.
 */
int fd_arrange(int *from, const int *to, size_t count);

/* Closes every descriptor above 2 that is not in `keep`. Negative entries are passed over. */
int fd_close_others(const int *keep, size_t count);

/*
 * Call first in main(). Parks /dev/null on each of 0, 1 and 2 that is closed, so that no later
 * descriptor lands there, and returns those as bits 0 to 2.
 */
int fd_reserve_standard(void);

/* Raises this process's soft limit on open files to the hard one. */
void fd_raise_limit(void);

/* Whether its file system has no block or no inode left. False for -1. */
bool fd_is_full(int fd);
