/* The state that a command inherits from whoever asked for it. */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"

#define STREAM_COUNT 3
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

struct inherited {
	int streams[STREAM_COUNT]; /* -1 for one that is closed */
	uint32_t on_terminal;      /* a bit for each stream that is to be init's own terminal */
	uint32_t rows, columns;    /* of that terminal, if init has none yet */
	uint64_t ignored_signals, blocked_signals; /* SIGNAL_BIT()s */
	uint32_t umask;
	/* An init that does not descend from the caller takes these, but raises none. */
	int nice;
	struct rlimit rlimits[RLIM_NLIMITS];
	bool quiet; /* no warning on its stderr */
};

/* Takes it from this process, but with every stream closed and the default signal settings. */
void inherited_init(struct inherited *inherited);

/* Adds the signals that this process ignores or blocks, and its streams but for those `closed`. */
void inherited_add_process(struct inherited *inherited, int closed);

/* Just before exec: sets the umask and the signals, and with `limits` the rlimits. */
void inherited_apply(const struct inherited *inherited, bool limits);

void wire_inherited(struct wire *wire, struct inherited *inherited); /* all but the streams */
