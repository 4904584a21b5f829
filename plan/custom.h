/*
 * What bubblewrap's command line can say, and a policy cannot. A plan that has this gets the walls
 * that it names and no others: no filter or Landlock of ours, and a writable root. Its command
 * keeps the caller's session, terminal and open descriptors, and its children may outlive it.
 *
 * Its mounts are made as bubblewrap makes them, also in the host's directories, and a failure is
 * worded as bubblewrap's. The plan's `workdir` is the caller's directory, where a relative source
 * is found. A descriptor is named by its number in the caller, and the command does not get it.
 */
#pragma once

#include "base/arena.h"

enum custom_trait {
	CUSTOM_NEW_SESSION = 1 << 0,
	CUSTOM_DIE_WITH_PARENT = 1 << 1, /* with the supervisor, that is */
	CUSTOM_AS_PID_1 = 1 << 2,
	CUSTOM_DISABLE_USERNS = 1 << 3,
	CUSTOM_ASSERT_NO_USERNS = 1 << 4,
	CUSTOM_MAPPED_OUTSIDE = 1 << 5,   /* somebody else writes the id maps, before ORDER_THAW */
	CUSTOM_SET_CAPABILITIES = 1 << 6, /* else only the bounding set is narrowed to them */
	CUSTOM_SEEK_DIRECTORY = 1 << 7,   /* if `chdir` is not there: $HOME, and then / */
	CUSTOM_TELL_NAMESPACES = 1 << 8,  /* fill in the offer's `namespaces` */
	CUSTOM_ALL_TRAITS = (1 << 9) - 1,
};

enum custom_fd {
	CUSTOM_FD_USERNS,  /* to build the sandbox in */
	CUSTOM_FD_USERNS2, /* to enter once it is built */
	CUSTOM_FD_PIDNS,
	CUSTOM_FD_SYNC,  /* open while anything in the sandbox lives */
	CUSTOM_FD_BLOCK, /* the command starts once this is readable */
	CUSTOM_FD_COUNT,
};

struct descriptors {
	int *items;
	size_t count;
};

struct plan_custom {
	uint32_t namespaces; /* CLONE_NEW*; the mount namespace is always new */
	uint32_t traits;
	uint64_t capabilities;      /* a bit for each that the command keeps */
	int fds[CUSTOM_FD_COUNT];   /* -1 where there is none */
	struct descriptors filters; /* of seccomp programs, loaded in order */
	struct strings lock_files;
	const char *argv0, *hostname, *exec_label, *file_label; /* or NULL */
};
