/*
 * Everything that runs as root. It reads no byte from a client: what it starts depends only on
 * which socket was called, and for whom only on what the kernel says of the peer.
 *
 *   osaboxd                 root; accepts, and queues by user           server.c, sockets.c
 *    |- reader              nobody; parses the policy when it changes   settings.c
 *    `- worker              root; one a connection, for a moment        worker.c, peer.c
 *        `- the program     the peer's ids; outlives all of the above   worker.c
 *
 * The program finds the connection as descriptor 3. Descriptor 4 is its place among the user's
 * `connections`, which is free again once every copy is closed.
 */
#pragma once

#include "cgroup/cgroup.h"

#define HELPER_CONNECTIONS_MAX 1024

/* [helper] of the policy. 0 stands for a key that is not set, and CGROUP_NO_LIMIT for "none". */
struct helper_settings {
	struct cgroup_limits ceilings;
	uint64_t connections, foreign_mounts;
};

struct helper_options {
	const char *socket;
	const char *policy; /* or NULL: the system's, which may be absent */
	const char *group;  /* a name or a number */

	/* Reads a policy from `fd`. It is only called in a process without privilege. */
	int (*parse)(int fd, const char *path, struct helper_settings *settings);
};

/* Serves until SIGTERM, SIGINT or SIGHUP. */
int helper_serve(const struct helper_options *options);
