#include "launcher/runtime.h"

static int
spawn(UNUSED struct setup *setup, UNUSED struct cgroup_run *cgroup, UNUSED struct spawned *spawned)
{
	return error_set(-ENOTSUP, "this Osabox has no gvisor engine. Use `engine = native`.");
}

const struct runtime gvisor_runtime = { .spawn = spawn, .boots = true };
