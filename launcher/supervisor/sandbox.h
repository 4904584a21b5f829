/*
 * The supervisor of a run, on any engine. On the native one:
 *
 *   caller ── osabox            the supervisor, outside every wall: keeps the time, watches what
 *               │   ▲           no kernel limit covers, relays the terminal, writes the result
 *        orders │   │ notices
 *   ┌───────────▼───┴───────── namespaces, cgroup ──┐
 *   │          init            pid 1: builds the root, gives up every privilege (native.c),
 *   │            │             then passes signals on and reaps (reaper.c)
 *   │         command ── ...                        │
 *   └───────────────────────────────────────────────┘
 *
 * When the command ends, init kills and reaps the rest. When the supervisor ends, init gets
 * SIGKILL, and the kernel ends a pid namespace with its init. Rung 0 is the same picture
 * without the box. podman/podman.c and gvisor/gvisor.c have theirs.
 */
#pragma once

#include "launcher/runtime.h"
#include "launcher/supervisor/ahead.h"
#include "launcher/supervisor/verdict.h"
#include "launcher/watch/covers.h"
#include "launcher/watch/watch.h"

struct sandbox {
	struct run run;
	const struct plan *plan;
	const struct runtime *runtime;
	struct setup setup;
	struct ahead *ahead; /* until it is resumed */
	struct cgroup_run *cgroup;
	struct watch *watch;
	struct watch_report report;
	struct covers *covers;
	const char *uncovered; /* a protected path that the host has replaced */
	struct spawned spawned;
	int channel;
	uint64_t began_at, deadline, watch_at, kill_at;
	bool greeted, resumed, started, settled;
	bool memory_was_full; /* just before the deadline */
	enum stop_cause cause;
	struct notice ending;
};

/* running.c. The last four are the engine's. */
void sandbox_tell(const struct sandbox *sandbox, struct order order);
enum run_event sandbox_step(struct run *run);
void sandbox_order(struct run *run, struct order order);
void sandbox_finish(struct run *run, struct result *result);
void sandbox_free(struct run *run);
