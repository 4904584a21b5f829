#include "cgroup/cgroup.h"

#include "base/error.h"

int
cgroup_probe(void)
{
	return error_set(-ENOTSUP, "This build makes no cgroups.");
}

int
cgroup_create(UNUSED const struct cgroup_limits *limits, UNUSED struct cgroup_run **run)
{
	return cgroup_probe();
}

int
cgroup_directory(UNUSED const struct cgroup_run *run)
{
	return -1;
}

int
cgroup_attach(UNUSED struct cgroup_run *run, UNUSED pid_t pid)
{
	return cgroup_probe();
}

int
cgroup_alarm(UNUSED const struct cgroup_run *run)
{
	return -1;
}

void
cgroup_read(UNUSED struct cgroup_run *run, struct cgroup_usage *usage)
{
	*usage = (struct cgroup_usage){ 0 };
}

void
cgroup_destroy(UNUSED struct cgroup_run *run)
{
}
