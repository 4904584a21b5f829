/*
 * The supervisor is the same for every engine. An engine is the part that differs: how init, the
 * process at the other end of the channel, comes to be.
 */
#pragma once

#include "cgroup/cgroup.h"
#include "launcher/init/setup.h"

#define ENGINE_BOOT_MS 120000 /* for one that `boots` */

struct spawned {
	pid_t init;      /* as the host numbers it; when it ends, so does every process inside */
	int pidfd;       /* of `init` */
	pid_t child;     /* ours to reap, or 0; it is `init`, or ends soon after it */
	int channel;     /* given: the supervisor's end */
	bool may_linger; /* what the command leaves behind is not to be killed */
};

struct engine {
	/*
	 * Gives init setup->channel, and puts it in `cgroup` unless that is NULL. Whatever it has
	 * stored in `spawned` is killed and reaped even if it fails. What it opens in setup->fds is
	 * handed out like init's.
	 */
	int (*spawn)(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned);
	/* Optional. Adds what the engine itself needs to the limits that the host holds it to. */
	void (*allow)(uint64_t limits[LIMIT_COUNT]);
	bool boots; /* it is slow to start */
	bool has_own_kernel;

	/* The rest is for an engine that comes with sandbox_options, as osabox-bwrap's does. */

	/* Its init may become the command, and so reads no request but REQUEST_EXEC. */
	void (*control)(const struct spawned *spawned, enum request_type type, uint32_t value);
	bool (*wants_enforcer)(const struct sandbox_plan *plan); /* a cgroup, or the watch */
	bool (*prefers_direct)(const struct sandbox_plan *plan, const void *data);
	/* Carry its data to a builder. The second refuses what the helper must not do. */
	int (*send)(int connection, const void *data);
	int (*receive)(int connection, struct sandbox_plan *plan, const void **data);
	void (*release)(const void *data); /* closes what receive() has opened */
};

extern const struct engine native_engine, podman_engine, gvisor_engine;

/* For spawn(): clones this process into these new namespaces, and calls `main` there. */
int engine_clone(struct setup *setup, uint64_t namespaces, struct cgroup_run *cgroup,
		 void (*main)(struct setup *setup), struct spawned *spawned);
