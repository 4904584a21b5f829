#include "bwrap/descriptors.h"

#include <limits.h>
#include <unistd.h>

/* They came to the builder over a socket, and go back to the numbers that they had. */
static int
renumber(struct setup *setup, const struct bwrap_plan *plan)
{
	int spare = STREAM_COUNT;

	FOR_EACH_IN(number, plan->open)
		spare = MAX(spare, *number + 1);
	setup->channel = fcntl(setup->channel, F_DUPFD_CLOEXEC, spare);
	if (setup->channel < 0)
		return -EMFILE;
	return fd_arrange(plan->received.items, plan->open.items, plan->open.count);
}

/* A stream that is closed gets a stand-in, so that nothing that we open takes its number. */
static int
keep_only_callers(const struct setup *setup, const struct bwrap_plan *plan)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct descriptors kept = { 0 };
	uint32_t streams = 0;

	*ARENA_APPEND(&arena, kept) = setup->channel;
	FOR_EACH_IN(number, plan->open) {
		*ARENA_APPEND(&arena, kept) = *number;
		streams |= *number < STREAM_COUNT ? 1U << *number : 0;
	}
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (!(streams >> fd & 1) && dup3(setup->channel, fd, O_CLOEXEC) < 0)
			return -errno;
	return fd_close_others(kept.items, kept.count);
}

/* The two may be one descriptor. With no reaper to hold it, the command keeps that of --sync-fd. */
static int
claim_waits(const struct bwrap_plan *plan)
{
	int block = plan->fds[BWRAP_FD_BLOCK], sync = plan->fds[BWRAP_FD_SYNC];

	if (sync >= 0 && fcntl(sync, F_GETFD) != 0)
		return error_set(-EBADF, "--sync-fd %d: %m", sync);
	if (block >= 0 && block != sync && bwrap_use_fd(block) < 0)
		return error_set(-EBADF, "--block-fd %d: %m", block);
	if (!(plan->traits & BWRAP_AS_PID_1))
		bwrap_use_fd(sync);
	return 0;
}

int
bwrap_take_descriptors(struct setup *setup)
{
	const struct bwrap_plan *plan = bwrap_plan_of(setup);
	int status = plan->received.count ? renumber(setup, plan) : 0;

	if (status == 0)
		status = keep_only_callers(setup, plan);
	if (status < 0)
		return error_set(status, "cannot pass the open descriptors on: %m");
	return claim_waits(plan);
}

int
bwrap_use_fd(uint64_t number)
{
	if (number > INT_MAX || fcntl((int)number, F_GETFD) != 0)
		return -EBADF;
	fcntl((int)number, F_SETFD, FD_CLOEXEC);
	return (int)number;
}

void
bwrap_close_used(const struct setup *setup)
{
	const struct bwrap_plan *plan = bwrap_plan_of(setup);

	FOR_EACH_IN(number, plan->open)
		if (*number != plan->fds[BWRAP_FD_SYNC] && fcntl(*number, F_GETFD) > 0)
			close(*number);
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (fd != plan->fds[BWRAP_FD_SYNC] && fcntl(fd, F_GETFD) > 0)
			close(fd);
}
