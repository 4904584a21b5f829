/* Landlock's system calls. Each returns a negative errno and records no message. */
#pragma once

#include <errno.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What is newer than the oldest kernel headers that we build with, and the ABI that has it. */
#define ACCESS_REFER (UINT64_C(1) << 13)        /* 2 */
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)     /* 3 */
#define ACCESS_RESOLVE_UNIX (UINT64_C(1) << 16) /* 9 */
#define SCOPE_SOCKETS_AND_SIGNALS 3             /* 6 */

/* 0 if the kernel has no Landlock, and then errno says why. */
static inline int
landlock_abi(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	return abi > 0 ? (int)abi : 0;
}

/* Every right to files that this ABI knows, but for connecting to a socket. */
static inline uint64_t
landlock_file_rights(int abi)
{
	return (ACCESS_REFER - 1) | (abi >= 2 ? ACCESS_REFER : 0) |
	       (abi >= 3 ? ACCESS_TRUNCATE : 0);
}

/* A ruleset that denies `rights` and, if the ABI can, signals and abstract sockets outside it. */
static inline int
landlock_open(int abi, uint64_t rights)
{
	const struct {
		uint64_t files, network, scopes;
	} handled = { .files = rights, .scopes = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0 };
	long fd = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	return fd < 0 ? -errno : (int)fd;
}

static inline int
landlock_allow(int ruleset, int fd, uint64_t rights)
{
	const struct landlock_path_beneath_attr rule = { rights, fd };

	if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return -errno;
	return 0;
}

static inline int
landlock_enforce(int ruleset)
{
	return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? -errno : 0;
}
