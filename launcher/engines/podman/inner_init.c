/* What osabox-init does in podman's container, where it starts with no capability. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "launcher/engines/podman/parts.h"
#include "launcher/init/init.h"
#include "launcher/init/stages.h"

static int
hide_channel(struct setup *setup)
{
	if (fcntl(setup->channel, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(-errno, "cannot keep init's channel from the command: %m.");
	return 0;
}

/* podman takes a profile with no rules to mean no filter, and does not say so. */
static int
ensure_filter(struct setup *setup)
{
	if (!setup->plan->seccomp)
		return privileges_load_filter(setup);
	if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
		return error_set(-EINVAL,
				 "podman made no filter of the seccomp profile %s. Give it a "
				 "defaultAction, or remove the key `seccomp`.",
				 setup->plan->seccomp);
	return 0;
}

/* clang-format off */
const struct stage podman_stages[] = {
	{ hide_channel },
	{ streams_close_inherited },
	{ privileges_forget_caller },
	{ rlimits_apply },
	{ init_await_cgroup },
	{ ensure_filter },
	{ init_open_view },
	{ init_report_ready },

	{ init_await_command },
	{ streams_take },
	{ streams_replace_terminal },
	{ landlock_restrict },
	{ init_change_directory },
	{ init_warn },
	{ init_report_started },
	{ 0 },
};
/* clang-format on */
