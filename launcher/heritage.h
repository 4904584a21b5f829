/* What the command inherits from whoever asked for it, beside the plan. */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct heritage {
	int streams[3];                            /* -1 for one that is closed */
	uint64_t ignored_signals, blocked_signals; /* SIGNAL_BIT()s */
	uint32_t umask;
	/* An init that does not descend from the caller takes these, but raises none. */
	int32_t nice;
	struct rlimit rlimits[RLIM_NLIMITS];
	bool quiet;    /* no warning on its stderr */
	int interrupt; /* readable once the caller would rather not wait for a start; or -1 */
};

/* Fills in what comes from this process, but for its streams and signals, which are left out. */
void heritage_init(struct heritage *heritage);

/* Carries all but the descriptors. */
void wire_heritage(struct wire *wire, struct heritage *heritage);
