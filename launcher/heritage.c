#include "launcher/heritage.h"

#include <sys/stat.h>

void
heritage_init(struct heritage *heritage)
{
	*heritage =
		(struct heritage){ .streams = { -1, -1, -1 }, .umask = umask(0), .interrupt = -1 };
	umask(heritage->umask);
	heritage->nice = getpriority(PRIO_PROCESS, 0);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		getrlimit(resource, &heritage->rlimits[resource]);
}

void
wire_heritage(struct wire *wire, struct heritage *heritage)
{
	wire_u64(wire, &heritage->ignored_signals);
	wire_u64(wire, &heritage->blocked_signals);
	wire_u32(wire, &heritage->umask, 0777);
	wire_bytes(wire, &heritage->nice, sizeof(heritage->nice));
	wire_bytes(wire, heritage->rlimits, sizeof(heritage->rlimits));
	wire_bool(wire, &heritage->quiet);
}
