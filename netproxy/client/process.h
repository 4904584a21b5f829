/* Starting osabox-proxy. */
#pragma once

#include <sys/types.h>

#include "netproxy/client/client.h"

/* Returns the channel. The listeners stay the caller's. */
int process_start_proxy(const struct sandbox_plan *plan, const int listeners[PROXY_LISTENERS],
			pid_t *pid);

/* Has it make the authority, and waits for that. */
int process_make_authority(void);
