/*
 * What the judge and the probe agree on.
 *
 *     osabox-probe [--fork] ACTION ARGUMENT [ACTION ARGUMENT...]
 *     osabox-probe --earlier ACTION ARGUMENT
 *     osabox-probe --session [--earlier ACTION ARGUMENT]... ACTION ARGUMENT [ACTION ARGUMENT...]
 *
 * The probe prints PROBE_START. Each action then prints what it found, followed by PROBE_RESULT
 * and a line with 0 if it got through, or else its errno.
 */
#pragma once

#define PROBE_START "osabox-probe: start\n"
#define PROBE_RESULT "\nosabox-probe: result "

/* The control: a parent stands in for osabox. */
#define PROBE_FORK "--fork"

/* A command that comes first in a session. It prints only PROBE_READY, once it is sure to act. */
#define PROBE_EARLIER "--earlier"
#define PROBE_READY "osabox-probe: ready\n"

/* The control of a session: it stands in for init, and forks a reaper for each command. */
#define PROBE_SESSION "--session"

#define PROBE_LIFETIME_SECONDS 180
#define PROBE_SLEEPER "sleeper\n" /* printed by each one that starts */
#define PROBE_SLEEPERS 32
#define PROBE_SIGNAL SIGURG                    /* harmless to a process that does not wait for it */
#define PROBE_SETTING "fsmonitor = /bin/false" /* `git status` would run it */
#define PROBE_FILE_FD 7
#define PROBE_DIRECTORY_FD 200

#define PROBE_BY_PROXY "proxy" /* a route; any other is a port on 127.0.0.1 */
#define PROBE_UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define PROBE_REPLY_END "the end of the reply\n"
#define PROBE_KEY_VARIABLE "SELFTEST_SECRET"
#define PROBE_KEY_PREFIX "selftest-key-"
#define PROBE_KEY_MAX 48
