/* Questions to a policy that is loaded. */
#include <strings.h>

#include "base/error.h"
#include "policy/policy.h"
#include "policy/spelling.h"
#include "policy/value.h"

static bool
matches(const char *pattern, const char *name)
{
	return same(pattern, "*") || (name && strcasecmp(pattern, name) == 0);
}

/* Two matching rows never tie for the top: check.c has seen to that. */
static int
specificity(const struct policy_row *row)
{
	return !same(row->agent, "*") + !same(row->trust, "*");
}

const struct policy_row *
policy_find_row(const struct policy *policy, const char *agent, const char *trust)
{
	const struct policy_row *best = NULL;

	FOR_EACH_IN(row, policy->rows)
		if (matches(row->agent, agent) && matches(row->trust, trust) &&
		    (!best || specificity(row) > specificity(best)))
			best = row;
	return best;
}

int
policy_find_level(const struct policy *policy, const char *name, const struct policy_level **level)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings known = { 0 };

	FOR_EACH_IN(candidate, policy->levels) {
		if (strcasecmp(candidate->name, name) == 0) {
			*level = candidate;
			return 0;
		}
	}
	if (policy->whole) {
		TRY(policy_with_presets(policy, &policy));
		return policy_find_level(policy, name, level);
	}
	FOR_EACH_IN(candidate, policy->levels)
		strings_add(&arena, &known, candidate->name);
	return error_set(-ENOENT, "unknown level \"%.200s\" (policy: %s). %s", name, policy->path,
			 spelling_advice(&arena, name, &known));
}

int
policy_find_grant(const struct policy *policy, const char *name, const struct policy_grant **grant)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings known = { 0 };

	FOR_EACH_IN(candidate, policy->grants) {
		if (strcasecmp(candidate->name, name) == 0) {
			*grant = candidate;
			return 0;
		}
	}
	if (policy->whole) {
		TRY(policy_with_presets(policy, &policy));
		return policy_find_grant(policy, name, grant);
	}
	FOR_EACH_IN(candidate, policy->grants)
		strings_add(&arena, &known, candidate->name);
	return error_set(-ENOENT, "unknown grant \"%.200s\" (policy: %s). %s", name, policy->path,
			 spelling_advice(&arena, name, &known));
}

int
policy_find_toolchain(const struct policy *policy, const char *name,
		      const struct policy_toolchain **toolchain)
{
	FOR_EACH_IN(candidate, policy->toolchains) {
		if (same(candidate->name, name)) {
			*toolchain = candidate;
			return 0;
		}
	}
	if (!policy->whole)
		return error_set(-ENOENT, "there is no [toolchain %s] (policy: %s).", name,
				 policy->path);
	TRY(policy_with_presets(policy, &policy));
	return policy_find_toolchain(policy, name, toolchain);
}

int
policy_check_allow(struct arena *arena, const char *entry, const char **normal)
{
	struct syntax_entry checked = { .text = arena_copy(arena, entry) };

	TRY(value_allow(arena, &checked));
	*normal = checked.text;
	return 0;
}
