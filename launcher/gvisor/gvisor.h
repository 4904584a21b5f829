/* What the parts of the gVisor engine share. gvisor.c has the picture. */
#pragma once

#include "launcher/inner.h"

/* In the keeper's mount namespace. */
#define BUNDLE "/tmp"
#define BUNDLE_LOG BUNDLE "/log"

/* Host sockets that show inside. */
#define GVISOR_INIT_SOCKET "/run/osabox/init.sock"
#define GVISOR_PORT_SOCKET "/run/osabox/port.sock"
#define GVISOR_HTTPS_SOCKET "/run/osabox/https.sock"

/*
 * bundle.c: makes the OCI bundle, and the proxy's sockets in setup->fds. Returns the socket on
 * which osabox-init will call.
 */
int bundle_make(struct setup *setup);

/* keeper.c: runs the bundle, and stands between the supervisor and init until the run ends. */
void keeper_run(struct setup *setup, int runsc, int listener, struct notice *ending);

/* pipes.c: puts in place of each stream one that gVisor may have; and passes on what is left. */
int pipes_interpose(struct setup *setup);
int pipes_drain(void);

/* relay.c: inside, a thread that carries the proxy's two ports to its sockets. */
int relay_start(struct setup *setup);
