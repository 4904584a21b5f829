#include "bwrap/identity.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "base/capability.h"
#include "launcher/init/stages.h"

/* The host's, which the new root may lack. */
static int proc = -1;

static int
check(int status)
{
	return status < 0 ? error_set(status, "cannot set the capabilities: %m") : 0;
}

static bool
maps_own_ids(const struct setup *setup)
{
	return bwrap_unshares(setup, CLONE_NEWUSER) && !setup->within &&
	       !bwrap_has(setup, BWRAP_MAPPED_OUTSIDE);
}

/*
 * With a /dev, bubblewrap builds as root and then nests a second namespace. Capabilities that the
 * command keeps then have no power over its mounts, and so we do the same.
 */
static bool
builds_as_root(const struct setup *setup)
{
	FOR_EACH_IN(step, bwrap_plan_of(setup)->steps)
		if (step->kind == STEP_DEVPTS)
			return true;
	return false;
}

/* In a namespace that was there already, the ids are among those that it maps. */
static int
switch_ids(const struct sandbox_plan *plan)
{
	if (plan->uid == getuid() && plan->gid == getgid())
		return 0;
	prctl(PR_SET_KEEPCAPS, 1);
	if (setuid(plan->uid) < 0)
		return error_set(-errno, "unable to switch to uid %u: %m", plan->uid);
	TRY(check(capability_keep(UINT64_MAX, false)));
	return setgid(plan->gid) < 0
		       ? error_set(-errno, "unable to switch to gid %u: %m", plan->gid)
		       : 0;
}

int
bwrap_map_ids(struct setup *setup)
{
	proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (proc < 0)
		return error_set(-errno, "Can't open /proc: %m");
	if (bwrap_plan_of(setup)->fds[BWRAP_FD_USERNS] >= 0)
		return switch_ids(setup->plan);
	if (!maps_own_ids(setup))
		return 0;
	if (builds_as_root(setup))
		setup->uid = setup->gid = 0;
	return namespaces_write_maps(proc, setup->uid, setup->host_uid, setup->gid,
				     setup->host_gid);
}

/* A limit of one is then used up by the nested namespace, which cannot raise it. */
static int
nest(const struct setup *setup)
{
	const struct sandbox_plan *plan = setup->plan;
	bool disable = bwrap_has(setup, BWRAP_DISABLE_USERNS);
	int status;

	if (!disable && setup->uid == plan->uid && setup->gid == plan->gid)
		return 0;
	status = disable ? fd_write_file(proc, "sys/user/max_user_namespaces", "1") : 0;
	if (status < 0)
		return error_set(status, "sysctl user.max_user_namespaces = 1: %m");
	if (unshare(CLONE_NEWUSER) < 0)
		return error_set(-errno, "unshare user ns: %m");
	return namespaces_write_maps(proc, plan->uid, setup->uid, plan->gid, setup->gid);
}

static int
label_command(const char *label)
{
	int status = label ? fd_write_file(proc, "thread-self/attr/exec", "%s", label) : 0;

	return status < 0 ? error_set(status, "label_exec %s: %m", label) : 0;
}

int
bwrap_enter_last_namespace(struct setup *setup)
{
	const struct bwrap_plan *bwrap = bwrap_plan_of(setup);
	int second = bwrap->fds[BWRAP_FD_USERNS2];

	if (second >= 0 && setns(second, CLONE_NEWUSER) < 0)
		return error_set(-errno, "Setting userns2 failed: %m");
	if (maps_own_ids(setup))
		TRY(nest(setup));
	if (bwrap_has(setup, BWRAP_DISABLE_USERNS | BWRAP_ASSERT_NO_USERNS) &&
	    unshare(CLONE_NEWUSER) == 0)
		return error_set(-EPERM,
				 "creation of new user namespaces was not disabled as requested");
	TRY(label_command(bwrap->exec_label));
	fd_close(&proc);
	return 0;
}

int
bwrap_set_capabilities(struct setup *setup)
{
	const struct bwrap_plan *bwrap = bwrap_plan_of(setup);

	if (setup->within)
		return privileges_drop(setup);
	if ((bwrap_unshares(setup, CLONE_NEWUSER) || bwrap->fds[BWRAP_FD_USERNS] >= 0) &&
	    bwrap->fds[BWRAP_FD_USERNS2] < 0)
		TRY(check(capability_bound(bwrap->capabilities)));
	if (bwrap_has(setup, BWRAP_SET_CAPABILITIES))
		TRY(check(capability_keep(bwrap->capabilities, true)));
	TRY(check(capability_gain_none()));
	/* So that the caller can look at it, and join its namespaces. */
	prctl(PR_SET_DUMPABLE, 1);
	return 0;
}
