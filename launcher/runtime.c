#include "launcher/runtime.h"

#include "launcher/native/stages.h"

int
runtime_clone(struct setup *setup, struct cgroup_run *cgroup, void (*main)(struct setup *setup),
	      struct spawned *spawned)
{
	bool in_cgroup;
	pid_t init = namespaces_clone(setup, cgroup ? cgroup_directory(cgroup) : -1,
				      &spawned->pidfd, &in_cgroup);

	if (init == 0)
		main(setup);
	TRY(init);
	spawned->init = spawned->child = init;
	return cgroup && !in_cgroup ? cgroup_attach(cgroup, init) : 0;
}

static int
spawn_native(struct setup *setup, struct cgroup_run *cgroup, struct spawned *spawned)
{
	return runtime_clone(setup, cgroup, native_main, spawned);
}

const struct runtime native_runtime = { .spawn = spawn_native };
