/* Between v2_home.c and `osabox-scope UNIT SOCKET-NAME`. */
#pragma once

#define CGROUP_SCOPE_PROGRAM "osabox-scope"
#define CGROUP_SCOPE_BUS "bus"   /* the socket that leads to a message bus */
#define CGROUP_SCOPE_DONE "done" /* systemd's word for a job that succeeded */
