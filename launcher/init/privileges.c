/* Giving up, stage by stage, all that init has and the command must not. */
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capability.h"
#include "launcher/init/stages.h"
#include "launcher/seccomp/filter.h"

/*
 * We are a copy of the caller. Not being dumpable shuts /proc/1/environ, mem and fd; but anyone
 * may read /proc/1/cmdline, so the strings themselves go. The kernel lays them out as arguments,
 * environment, program path.
 */
int
privileges_forget_caller(UNUSED struct setup *setup)
{
	static const char name[] = "init";
	char *start = program_invocation_name;
	uintptr_t end = getauxval(AT_EXECFN);

	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, name) < 0)
		return error_set(-errno, "cannot hide init's memory: %m.");
	if (end < (uintptr_t)start + sizeof(name))
		return error_set(-EFAULT,
				 "cannot find the arguments to wipe. Start osabox directly, "
				 "and not through the dynamic loader.");
	explicit_bzero(start, end - (uintptr_t)start);
	memcpy(start, name, sizeof(name));
	return 0;
}

int
privileges_leave_session(UNUSED struct setup *setup)
{
	return setsid() < 0 ? error_set(-errno, "cannot start a new session: %m.") : 0;
}

/*
 * The filter refuses every keyring call, so the caller's keys are out of reach even where a new
 * keyring cannot be had: a kernel or container without them, or a user at the quota of 200.
 */
int
privileges_leave_keyring(UNUSED struct setup *setup)
{
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS &&
	    errno != EPERM && errno != EDQUOT)
		return error_set(-errno, "cannot leave the caller's keyring: %m.");
	return 0;
}

int
privileges_drop(UNUSED struct setup *setup)
{
	int status = capability_bound(0);

	if (status == 0)
		status = capability_keep(0, false);
	if (status == 0)
		status = capability_gain_none();
	return status < 0 ? error_set(status, "cannot drop the capabilities: %m.") : 0;
}

int
privileges_load_filter(struct setup *setup)
{
	unsigned traits = setup->plan->rung >= 2 ? FILTER_TIGHT : 0;

	TRY(rlimits_stop_core_dumps()); /* the filter keeps that limit as it finds it */
	/* gVisor's memory is watched as a whole, so nothing inside can slip past. */
	if (setup->plan->engine != PLAN_ENGINE_GVISOR)
		traits |= FILTER_HOST | (setup->has_cgroup ? 0 : FILTER_WATCHED);
	FOR_EACH(program, filter_programs[traits])
		if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, program) < 0)
			return error_set(-errno,
					 "cannot load the system call filter: %m. The kernel needs "
					 "CONFIG_SECCOMP_FILTER.");
	setup->has_filter = true;
	return 0;
}
