/* What the caller is told through --info-fd and --json-status-fd, and --userns-block-fd's wait. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "bwrap/options/bwrap.h"

#define DOCUMENT_MAX 1024
#define WAIT_FAILED "Can't wait on --userns-block-fd: %m"
#define WRITE_FAILED "Write to info_fd: %m" /* for either descriptor */

/* One that is not open is refused now, before the launcher can open its own under that number. */
static int
withhold(struct bwrap *bwrap, enum bwrap_fd which)
{
	int fd = bwrap->fds[which];

	if (fd >= 0 && fd <= STDERR_FILENO)
		bwrap->closed |= 1 << fd;
	return fd < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? 0 : -errno;
}

/* The launcher lets go of standard input and output long before the last status is written. */
static int
keep_to_the_end(int *fd)
{
	if (*fd != STDIN_FILENO && *fd != STDOUT_FILENO)
		return 0;
	*fd = fcntl(*fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return *fd < 0 ? -errno : 0;
}

int
status_prepare(struct bwrap *bwrap)
{
	int status = withhold(bwrap, BWRAP_FD_USERNS_BLOCK);

	if (status < 0)
		return error_set(status, WAIT_FAILED);
	if (bwrap->fds[BWRAP_FD_INFO] >= 0 || bwrap->fds[BWRAP_FD_STATUS] >= 0)
		bwrap->plan.traits |= BWRAP_TELL_NAMESPACES;
	status = withhold(bwrap, BWRAP_FD_INFO) ?: withhold(bwrap, BWRAP_FD_STATUS);
	status = status ?: keep_to_the_end(&bwrap->fds[BWRAP_FD_STATUS]);
	return status < 0 ? error_set(status, WRITE_FAILED) : 0;
}

/* `gap` goes before each member, and `end` after the last. */
static int
describe(const struct bwrap *bwrap, int fd, const struct enforcement *enforcement, const char *gap,
	 const char *end)
{
	AUTO_BUFFER struct buffer text = { .limit = DOCUMENT_MAX };
	uint32_t unshared = bwrap->plan.namespaces | CLONE_NEWNS;

	if (fd < 0)
		return 0;
	TRY(buffer_printf(&text, "{%s\"child-pid\": %d", gap, enforcement->init));
	for (int i = 0; i < NAMESPACE_KINDS; i++)
		if ((unshared & bwrap_namespaces[i].flag) && enforcement->namespaces[i])
			TRY(buffer_printf(&text, ",%s\"%s-namespace\": %ju", gap,
					  bwrap_namespaces[i].name,
					  (uintmax_t)enforcement->namespaces[i]));
	TRY(buffer_printf(&text, "%s}\n", end));
	return fd_write_all(fd, buffer_bytes(&text), buffer_length(&text));
}

/* One socket may serve several options, so it is closed after the last of them. */
static void
finish_with(struct bwrap *bwrap, enum bwrap_fd which)
{
	int fd = fd_take(&bwrap->fds[which]);

	if (fd >= 0 && fd != bwrap->fds[BWRAP_FD_STATUS] && fd != bwrap->fds[BWRAP_FD_USERNS_BLOCK])
		release_fd(bwrap, fd);
}

static int
announce(struct bwrap *bwrap, const struct enforcement *enforcement)
{
	TRY(describe(bwrap, bwrap->fds[BWRAP_FD_INFO], enforcement, "\n    ", "\n"));
	finish_with(bwrap, BWRAP_FD_INFO);
	return describe(bwrap, bwrap->fds[BWRAP_FD_STATUS], enforcement, " ", " ");
}

int
status_born(struct bwrap *bwrap, const struct enforcement *enforcement)
{
	int block = bwrap->fds[BWRAP_FD_USERNS_BLOCK];
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	int status = announce(bwrap, enforcement);
	char byte;

	signal(SIGPIPE, before);
	if (status < 0)
		return error_set(status, WRITE_FAILED);
	if (block >= 0 && TEMP_FAILURE_RETRY(read(block, &byte, 1)) < 0)
		return error_set(-errno, WAIT_FAILED);
	finish_with(bwrap, BWRAP_FD_USERNS_BLOCK);
	return 0;
}

void
status_ended(struct bwrap *bwrap, int exit_code)
{
	if (bwrap->fds[BWRAP_FD_STATUS] >= 0)
		dprintf(bwrap->fds[BWRAP_FD_STATUS], "{ \"exit-code\": %d }\n", exit_code);
}
