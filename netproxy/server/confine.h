/* The stages in which the proxy gives up its powers, in the order of their use. */
#pragma once

#include "plan/plan.h"

int confine_memory(void);     /* before any secret is read */
int confine_event_loop(void); /* before libuv makes its loop */
int confine_process(const struct sandbox_plan *plan, int writable); /* before any connection */

/*
 * Landlock admits a file by its inode, and the proxy may not read the rest of /etc. So it is shut
 * out of a new /etc/resolv.conf, such as NetworkManager writes when the network changes.
 */
bool confine_has_lost_name_servers(void);
