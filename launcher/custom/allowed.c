/*
 * Where user namespaces are denied, the helper must give its caller neither a capability nor the
 * kernel code that only a capability reaches.
 */
#include <sched.h>

#include "launcher/custom/custom.h"

#define NAMESPACE "it would give the caller a user namespace of its own"

static bool
has_overlay(const struct plan *plan)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->kind >= PLAN_LAYER && step->kind <= PLAN_OVERLAY)
			return true;
	return false;
}

int
custom_check_for_helper(const struct plan *plan)
{
	const struct plan_custom *custom = plan->custom;
	const struct {
		bool asked;
		const char *option, *reason;
	} rules[] = {
		{ custom->capabilities != 0, "--cap-add", "no command gets a capability from it" },
		{ custom->fds[CUSTOM_FD_USERNS] >= 0, "--userns", NAMESPACE },
		{ custom->fds[CUSTOM_FD_USERNS2] >= 0, "--userns2", NAMESPACE },
		{ custom->traits & CUSTOM_MAPPED_OUTSIDE, "--userns-block-fd", NAMESPACE },
		{ custom->fds[CUSTOM_FD_PIDNS] >= 0, "--pidns",
		  "it belongs to another user namespace" },
		{ has_overlay(plan),
		  "an overlay (--overlay-src, --overlay, --tmp-overlay, --ro-overlay)",
		  "it would open the kernel's overlayfs to the caller" },
		{ custom->exec_label, "--exec-label",
		  "the label would be set with the helper's rights" },
		{ custom->file_label, "--file-label",
		  "the label would be set with the helper's rights" },
	};

	FOR_EACH(rule, rules)
		if (rule->asked)
			return error_set(-EPERM,
					 "%s is refused through Osabox's helper: %s. Leave it out.",
					 rule->option, rule->reason);
	/* Or it would be done to the host's, if the kernel let it. */
	if ((custom->hostname && !(custom->namespaces & CLONE_NEWUTS)) ||
	    (plan_has_limits(plan) && !(custom->namespaces & CLONE_NEWPID)))
		return error_set(-EINVAL, "the plan lacks a namespace that it needs.");
	return 0;
}
