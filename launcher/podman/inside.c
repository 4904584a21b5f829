/* What osabox-init does in podman's container, where it starts with no capability. */
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/message.h"
#include "launcher/inner.h"
#include "launcher/native/stages.h"

static int
hide_channel(struct setup *setup)
{
	if (fcntl(setup->channel, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(-errno, "cannot keep init's channel from the command: %m.");
	return 0;
}

/* They were opened along with the root, and go out with the rest in init_tell_started(). */
static int
take_listeners(struct setup *setup)
{
	struct message_fds fds = { 0 };
	uint32_t present;

	if (message_receive(setup->channel, &present, sizeof(present), &fds, 0) != sizeof(present))
		return error_set(-EBADMSG, "the container's init did not get the proxy's sockets.");
	message_fds_unpack(&fds, present, setup->fds, RUN_FD_COUNT);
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
	{ streams_take }, /* and closes every other descriptor */
	{ take_listeners },
	{ privileges_forget_caller },
	{ rlimits_apply },
	{ init_await_supervisor },
	{ ensure_filter },
	{ streams_replace_terminal },
	{ landlock_restrict },
	{ init_open_view },
	{ init_change_directory },
	{ init_warn },
	{ init_tell_started },
	{ 0 },
};
/* clang-format on */
