/*
 * The supervisor of a sandbox, on any engine. On the native one:
 *
 *   caller ── osabox            the supervisor, outside every wall: keeps the time, and watches
 *               │   ▲           what no kernel limit covers
 *      requests │   │ reports
 *   ┌───────────▼───┴───────── namespaces, cgroup ──┐
 *   │          init            pid 1: builds the root, gives up every privilege (native.c),
 *   │            │             then passes signals on and reaps (reaper.c)
 *   │         command ── ...                        │
 *   └───────────────────────────────────────────────┘
 *
 * When the command ends, init kills and reaps the rest. When the supervisor ends, init gets
 * SIGKILL, and the kernel ends a pid namespace with its init. Rung 0 is the same picture
 * without the box. podman.c and gvisor.c have theirs.
 */
#pragma once

#include "launcher/sandbox.h"

/* Makes this process the supervisor of a new sandbox. Fails with NAMESPACES_DENIED if it must. */
int supervisor_create(const struct sandbox_plan *plan, const struct sandbox_options *options,
		      struct sandbox **sandbox);

/* The same in the builder's user namespace, whose capabilities this process holds. */
int supervisor_create_within(const struct sandbox_plan *plan, const struct sandbox_options *options,
			     uid_t host_uid, struct sandbox **sandbox);
