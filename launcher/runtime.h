/*
 * The supervisor is the same for every engine. A runtime is the part that differs: how the
 * process at the other end of the channel, which takes orders and sends notices, comes to be.
 */
#pragma once

#include "cgroup/cgroup.h"
#include "launcher/native/init.h"

#define RUNTIME_BOOT_MS 120000 /* for one that `boots` */

struct spawned {
	pid_t init;  /* as the host numbers it; when it ends, so does every process of the run */
	int pidfd;   /* of `init` */
	pid_t child; /* ours to reap, or 0; it is `init`, or ends soon after it */
	int channel; /* given: the supervisor's end, for a greeting and the setup */
	void *state; /* the runtime's own */
};

struct runtime {
	/*
	 * Gives init setup->channel, and puts it in `cgroup` unless that is NULL. Whatever it has
	 * stored in `spawned` is killed, reaped and released even if it fails.
	 */
	int (*spawn)(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned);
	/* Optional. Called last, once init has been killed. It may reap `child`, and zero it. */
	void (*release)(struct spawned *spawned);
	/*
	 * Optional. For an init that reads no order but the first, which the front end then gives.
	 */
	void (*order)(const struct spawned *spawned, struct order order);
	/* Optional. Adds what the runtime itself needs to the limits that the host holds it to. */
	void (*allow)(uint64_t limits[LIMIT_COUNT]);
	bool boots; /* it is slow to start, so the timeout counts from the command's start */
	bool has_own_kernel;
};

extern const struct runtime native_runtime, custom_runtime, podman_runtime, gvisor_runtime;

/* A spawn() that clones this process into new namespaces, and calls `main` there. */
int runtime_clone(struct setup *setup, struct cgroup_run *cgroup, void (*main)(struct setup *setup),
		  struct spawned *spawned);
