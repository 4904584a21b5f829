/* The live runs that this user may see: their own or, for root, everyone's. */
#pragma once

#include <sys/socket.h>

#include "plan/json.h"
#include "run/registry.h"

struct live_run {
	struct registry_id id;
	struct ucred supervisor; /* the kernel's word */
	json_t *answer;          /* the supervisor's word, which may be anything; or NULL */
};

struct live_runs {
	struct arena arena;
	struct live_run *items;
	size_t count;
};

/* Fills a zeroed list with the runs whose ids start with `prefix`. Waits for none of them. */
int live_find(const char *prefix, struct live_runs *runs);

/* Asks each run to describe itself, waits a short while, and drops those that have ended. */
void live_ask(struct live_runs *runs);

/* Calls the run. -ECONNREFUSED if it has ended, even if another user has its name now. */
int live_call(const struct live_run *run, enum registry_request request);

void live_free(struct live_runs *runs);

#define AUTO_LIVE __attribute__((cleanup(live_free)))
