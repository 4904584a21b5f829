#include "launcher/runtime.h"

static int
spawn(UNUSED struct setup *setup, UNUSED struct cgroup_run *cgroup, UNUSED struct spawned *spawned)
{
	return error_set(-ENOTSUP, "this Osabox has no podman engine. Use `engine = native`.");
}

const struct runtime podman_runtime = { .spawn = spawn, .boots = true };
