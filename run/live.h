/*
 * The live runs that this user may see: their own or, for root, everyone's. This is the caller's
 * end of run/registry.h. It needs libmnl, which has no static form, so only osaboxctl links it.
 */
#pragma once

#include "base/socket.h"
#include "plan/json.h"
#include "run/registry.h"

struct live_run {
	char id[RESULT_ID_LENGTH + 1];
	struct ucred supervisor; /* from the kernel */
	json_t *answer;          /* from the supervisor, so it may hold anything; or NULL */
	json_t *ports;           /* the TCP ports that listen inside, in order; NULL if unknown */
	bool measured;           /* whether the next three are known */
	uint64_t tasks, memory, cpu_ms;
};

struct live_runs {
	struct arena arena;
	struct live_run *items;
	size_t count;
};

/* Fills a zeroed list with the runs whose ids start with `prefix`. Waits for none of them. */
int live_find(const char *prefix, struct live_runs *runs);

/* Fills in the rest of each run, waits a short while for that, and drops those that have ended. */
void live_ask(struct live_runs *runs);

/* Cancels the run, and waits until it has gone. */
int live_kill(const struct live_run *run);

void live_free(struct live_runs *runs);

#define AUTO_LIVE __attribute__((cleanup(live_free)))
