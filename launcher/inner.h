/*
 * Under podman and gVisor, pid 1 is no copy of the supervisor but a program, osabox-init. It sends
 * NOTICE_GREETING, is sent its setup, and from then on is an init like the native one.
 */
#pragma once

#include "launcher/native/init.h"

#define INNER_PROGRAM "osabox-init"
#define INNER_PATH "/run/osabox/init" /* where it lies inside */
#define INNER_CHANNEL 3               /* unless its one argument is a socket to connect to */

/*
 * Sends the plan, the heritage with its streams, and the host's facts. For each stream in
 * `in_place` (bits 0 to 2), init uses the standard input that it was started with instead if that
 * is a terminal, and else its own stream of that number.
 */
int inner_send_setup(int channel, const struct setup *setup, uint32_t in_place);

/* Greets, and waits for it. `plan` is fresh from plan_init(). */
int inner_receive_setup(struct setup *setup, struct plan *plan);

/* What osabox-init does before it starts the command. Each list ends with an empty row. */
extern const struct stage podman_stages[], gvisor_stages[];
