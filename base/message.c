#include "base/message.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

int
message_send(int socket, const void *bytes, size_t length, const struct message_fds *fds)
{
	struct iovec rest = { (void *)bytes, length };
	struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };
	union control control = { .space = { 0 } };

	if (fds && fds->count > 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds->items, fds->count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
	}
	while (rest.iov_len > 0) {
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));

		if (sent < 0)
			return -errno;
		rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - sent };
		message.msg_controllen = 0;
	}
	return 0;
}

/* Returns false if there was no room for some of them. */
static bool
collect(const struct cmsghdr *header, struct message_fds *fds)
{
	bool fitted = true;

	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(header) + at, sizeof(fd));
		fitted = fds && fds->count < MESSAGE_FDS_MAX;
		if (fitted)
			fds->items[fds->count++] = fd;
		else
			close(fd);
	}
	return fitted;
}

ssize_t
message_receive(int socket, void *bytes, size_t size, struct message_fds *fds, int flags)
{
	union control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ bytes, size },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));

	if (got < 0)
		return -errno;
	for (struct cmsghdr *h = CMSG_FIRSTHDR(&message); h; h = CMSG_NXTHDR(&message, h))
		if (h->cmsg_level == SOL_SOCKET && h->cmsg_type == SCM_RIGHTS && !collect(h, fds))
			got = -EMSGSIZE;
	return message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ? -EMSGSIZE : got;
}

uint32_t
message_fds_pack(struct message_fds *fds, const int *slots, size_t count)
{
	uint32_t present = 0;

	for (size_t i = 0; i < count && fds->count < MESSAGE_FDS_MAX; i++) {
		if (slots[i] >= 0) {
			fds->items[fds->count++] = slots[i];
			present |= 1U << i;
		}
	}
	return present;
}

void
message_fds_unpack(struct message_fds *fds, uint32_t present, int *slots, size_t count)
{
	for (size_t i = 0, next = 0; i < count; i++)
		slots[i] =
			(present >> i & 1) && next < fds->count ? fd_take(&fds->items[next++]) : -1;
}

void
message_fds_close(struct message_fds *fds)
{
	while (fds->count > 0)
		fd_close(&fds->items[--fds->count]);
}
