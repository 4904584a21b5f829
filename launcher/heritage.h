/* What the command inherits from whoever asked for it, beside the plan. */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"
#include "plan/custom.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct heritage {
	int streams[3];                            /* -1 for one that is closed */
	uint64_t ignored_signals, blocked_signals; /* SIGNAL_BIT()s */
	uint32_t umask;
	/* An init that does not descend from the caller takes these, but raises none. */
	int32_t nice;
	struct rlimit rlimits[RLIM_NLIMITS];
	bool quiet; /* no warning on its stderr */
	/* For a custom plan: the other descriptors that it gets, and where a builder holds each. */
	struct descriptors numbers, received;
	uint64_t namespaces[4]; /* and the caller's own network, IPC, UTS and pid namespaces */
	bool ahead;             /* the plan is only a model: see resume() in engine.h */
	bool recurs;   /* this process has more runs to come, and keeps a builder for them */
	int interrupt; /* readable once the caller would rather not wait for a start; or -1 */
};

/* Fills in what comes from this process, but for its streams and signals, which are left out. */
void heritage_init(struct heritage *heritage);

/* Adds the signals that this process ignores or blocks, and its streams but for those `closed`. */
void heritage_add_process(struct heritage *heritage, int closed);

/* Adds its descriptors above 2 that are not close-on-exec. */
int heritage_add_descriptors(struct heritage *heritage, struct arena *arena);

/*
 * Adds its namespaces. And refuses a plan that would share with a builder what is not the caller's.
 */
void heritage_add_namespaces(struct heritage *heritage);
int heritage_check_namespaces(const struct heritage *heritage, uint32_t unshared);

/* Just before exec: the umask and the signals, and the rlimits if this process lacks them. */
void heritage_apply(const struct heritage *heritage, bool limits);

/* Carries all but what is open, and `recurs`. */
void wire_heritage(struct wire *wire, struct heritage *heritage);
