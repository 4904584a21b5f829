/* Who the command of a custom plan is: its user namespaces, ids and capabilities. */
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/custom/custom.h"
#include "launcher/native/stages.h"

/* The host's, which the new root may lack. */
static int proc = -1;

static bool
maps_own_ids(const struct setup *setup)
{
	return custom_unshares(setup, CLONE_NEWUSER) && !setup->within &&
	       !custom_has(setup, CUSTOM_MAPPED_OUTSIDE);
}

/*
 * With a /dev, bubblewrap builds as root and then nests a second namespace. Capabilities that the
 * command keeps then have no power over its mounts, and so we do the same.
 */
static bool
builds_as_root(const struct setup *setup)
{
	FOR_EACH_IN(step, setup->plan->mounts)
		if (step->kind == PLAN_DEVPTS)
			return true;
	return false;
}

/* In a namespace that was there already, the ids are among those that it maps. */
static int
switch_ids(const struct plan *plan)
{
	if (plan->uid == getuid() && plan->gid == getgid())
		return 0;
	prctl(PR_SET_KEEPCAPS, 1);
	if (setuid(plan->uid) < 0)
		return error_set(-errno, "unable to switch to uid %u: %m", plan->uid);
	TRY(privileges_keep(UINT64_MAX, false));
	return setgid(plan->gid) < 0
		       ? error_set(-errno, "unable to switch to gid %u: %m", plan->gid)
		       : 0;
}

int
custom_map_ids(struct setup *setup)
{
	proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (proc < 0)
		return error_set(-errno, "Can't open /proc: %m");
	if (setup->plan->custom->fds[CUSTOM_FD_USERNS] >= 0)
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
	const struct plan *plan = setup->plan;
	bool disable = custom_has(setup, CUSTOM_DISABLE_USERNS);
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
custom_enter_last_namespace(struct setup *setup)
{
	const struct plan_custom *custom = setup->plan->custom;
	int second = custom->fds[CUSTOM_FD_USERNS2];

	if (second >= 0 && setns(second, CLONE_NEWUSER) < 0)
		return error_set(-errno, "Setting userns2 failed: %m");
	if (maps_own_ids(setup))
		TRY(nest(setup));
	if (custom_has(setup, CUSTOM_DISABLE_USERNS | CUSTOM_ASSERT_NO_USERNS) &&
	    unshare(CLONE_NEWUSER) == 0)
		return error_set(-EPERM,
				 "creation of new user namespaces was not disabled as requested");
	TRY(label_command(custom->exec_label));
	fd_close(&proc);
	return 0;
}

int
custom_set_capabilities(struct setup *setup)
{
	const struct plan_custom *custom = setup->plan->custom;

	if (setup->within)
		return privileges_drop(setup);
	if ((custom_unshares(setup, CLONE_NEWUSER) || custom->fds[CUSTOM_FD_USERNS] >= 0) &&
	    custom->fds[CUSTOM_FD_USERNS2] < 0)
		TRY(privileges_bound(custom->capabilities));
	if (custom_has(setup, CUSTOM_SET_CAPABILITIES))
		TRY(privileges_keep(custom->capabilities, true));
	TRY(privileges_gain_none());
	/* So that the caller can look at it, and join its namespaces. */
	prctl(PR_SET_DUMPABLE, 1);
	return 0;
}
