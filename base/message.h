/* Bytes with descriptors attached, over a unix socket. No message is recorded on failure. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

#define MESSAGE_FDS_MAX 16

struct message_fds {
	int items[MESSAGE_FDS_MAX];
	size_t count;
};

/* Sends all the bytes, with `fds` (or NULL) beside the first of them. Raises no SIGPIPE. */
int message_send(int socket, const void *bytes, size_t length, const struct message_fds *fds);

/*
 * One recvmsg(). Returns the length, 0 if the peer has gone, or a negative errno. Descriptors
 * are added to `fds`; more than fit, or any at all if it is NULL, are closed and give -EMSGSIZE.
 */
ssize_t message_receive(int socket, void *bytes, size_t size, struct message_fds *fds, int flags);

/*
 * Adds those of `slots` that are not -1, and returns a bit for each. And the reverse, which takes
 * them.
 */
uint32_t message_fds_pack(struct message_fds *fds, const int *slots, size_t count);
void message_fds_unpack(struct message_fds *fds, uint32_t present, int *slots, size_t count);

void message_fds_close(struct message_fds *fds);
