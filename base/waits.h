/* The descriptors for one call of poll(), where their number varies. Start from zeroes. */
#pragma once

#include <poll.h>

#include "base/arena.h"

struct waits {
	struct arena arena;
	struct pollfd *items;
	size_t count;
};

/* Passes over a descriptor of -1, and one that is wanted for nothing. */
static inline void
waits_add(struct waits *waits, int fd, bool reading, bool writing)
{
	short events = (short)((reading ? POLLIN : 0) | (writing ? POLLOUT : 0));

	if (fd >= 0 && events)
		*ARENA_APPEND(&waits->arena, *waits) = (struct pollfd){ fd, events, 0 };
}

static inline bool
waits_ready(const struct waits *waits, int fd)
{
	FOR_EACH_IN(wait, *waits)
		if (wait->fd == fd && wait->revents)
			return true;
	return false;
}

static inline void
waits_free(struct waits *waits)
{
	arena_free(&waits->arena);
}

#define AUTO_WAITS __attribute__((cleanup(waits_free)))
