/* The caller's descriptors. Ours are all close-on-exec, which tells the two apart. */
#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"
#include "launcher/native/stages.h"

/* They came over a socket. Each goes by way of a spare number, as it may sit in another's place. */
static int
renumber(struct setup *setup)
{
	struct heritage *heritage = &setup->heritage;
	int spare = 3;

	FOR_EACH_IN(number, heritage->numbers)
		spare = MAX(spare, *number + 1);
	setup->channel = fcntl(setup->channel, F_DUPFD_CLOEXEC, spare);
	FOR_EACH_IN(fd, heritage->received)
		*fd = fcntl(*fd, F_DUPFD_CLOEXEC, spare);
	for (size_t i = 0; i < heritage->received.count; i++)
		if (heritage->received.items[i] < 0 || setup->channel < 0 ||
		    dup2(heritage->received.items[i], heritage->numbers.items[i]) < 0)
			return -EMFILE;
	return 0;
}

/* The two may be one descriptor. With no reaper to hold it, the command keeps that of --sync-fd. */
static int
claim_waits(const struct setup *setup)
{
	int block = setup->plan->custom->fds[CUSTOM_FD_BLOCK],
	    sync = setup->plan->custom->fds[CUSTOM_FD_SYNC];

	if (sync >= 0 && fcntl(sync, F_GETFD) != 0)
		return error_set(-EBADF, "--sync-fd %d: %m", sync);
	if (block >= 0 && block != sync && custom_use_fd(block) < 0)
		return error_set(-EBADF, "--block-fd %d: %m", block);
	if (!custom_has(setup, CUSTOM_AS_PID_1))
		custom_use_fd(sync);
	return 0;
}

int
custom_take_descriptors(struct setup *setup)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct descriptors kept = { 0 };
	int status;

	TRY(streams_place(setup));
	status = setup->heritage.received.count ? renumber(setup) : 0;
	*ARENA_APPEND(&arena, kept) = setup->channel;
	FOR_EACH_IN(number, setup->heritage.numbers)
		*ARENA_APPEND(&arena, kept) = *number;
	status = status ?: fd_close_others(kept.items, kept.count);
	if (status < 0)
		return error_set(status, "cannot pass the open descriptors on: %m");
	return claim_waits(setup);
}

int
custom_use_fd(uint64_t number)
{
	if (number > INT_MAX || fcntl((int)number, F_GETFD) != 0)
		return -EBADF;
	fcntl((int)number, F_SETFD, FD_CLOEXEC);
	return (int)number;
}

void
custom_close_used(const struct setup *setup)
{
	FOR_EACH_IN(number, setup->heritage.numbers)
		if (*number != setup->plan->custom->fds[CUSTOM_FD_SYNC] &&
		    fcntl(*number, F_GETFD) > 0)
			close(*number);
	for (int fd = 0; fd <= 2; fd++)
		if (fd != setup->plan->custom->fds[CUSTOM_FD_SYNC] && fcntl(fd, F_GETFD) > 0)
			close(fd);
}
