/* What the parts of the gVisor engine share. gvisor.c has the picture. */
#pragma once

#include "launcher/init/setup.h"

/* In the outer init's mount namespace. */
#define BUNDLE "/tmp"
#define BUNDLE_LOG BUNDLE "/log"

/* Host sockets that show inside. */
#define GVISOR_INIT_SOCKET "/run/osabox/init.sock"
#define GVISOR_PORT_SOCKET "/run/osabox/port.sock"
#define GVISOR_HTTPS_SOCKET "/run/osabox/https.sock"
#define GVISOR_NAMED_SOCKET "/run/osabox/port-%u-%u.sock" /* by a plan_port's address and port */

/*
 * bundle.c: makes the OCI bundle, and the proxy's sockets in setup->fds. Returns the socket on
 * which osabox-init will call.
 */
int bundle_make(struct setup *setup);

/*
 * outer_init.c: runs the bundle, and stands between the supervisor and osabox-init until the
 * command ends.
 */
int gvisor_relay_run(struct setup *setup, int runsc, int listener, struct ending *ending);

/* inner_init.c */
extern const struct stage gvisor_stages[];

/* relay.c: inside, opens the proxy's ports, and then starts a thread that carries them out. */
int relay_listen(struct setup *setup);
int relay_start(struct setup *setup);

/* More than the proxy takes, so that it is the one to refuse, and says why. */
#define RELAY_CONNECTIONS_MAX 512
#define RELAY_THREADS_MAX (1 + 2 * RELAY_CONNECTIONS_MAX)
