#include "policy/format.h"

static const char *
format_limit(struct arena *arena, const struct key *key, uint64_t limit)
{
	if (limit == LIMIT_NONE)
		return "none";
	return limit ? arena_copy(arena, key->floor->format(limit).text) : NULL;
}

static const char *
format_budget(struct arena *arena, const struct key *key, const struct policy_budget *budget)
{
	return policy_join_budget(arena, format_limit(arena, key, budget->amount),
				  budget->refill_ms);
}

static const char *
format_scalar(struct arena *arena, const struct key *key, const void *field)
{
	static const char *const approvers[PLAN_APPROVER_COUNT] = { NULL, "yes", "person" };
	const enum plan_home *home = field;

	switch (key->kind) {
	case KEY_TEXT:
		return *(const char *const *)field;
	case KEY_LIMIT:
		return format_limit(arena, key, *(const uint64_t *)field);
	case KEY_BUDGET:
		return format_budget(arena, key, field);
	case KEY_SWITCH:
		return *(const bool *)field ? "yes" : NULL;
	case KEY_APPROVER:
		return approvers[*(const enum plan_approver *)field];
	case KEY_STORE:
		return *(const bool *)field ? "system" : "user";
	case KEY_RUNG:
		return arena_printf(arena, "%u", *(const uint32_t *)field);
	case KEY_ENGINE:
		return plan_engine_names[*(const enum plan_engine *)field];
	case KEY_HOME:
		return *home == PLAN_HOME_WORKDIR ? NULL : plan_home_names[*home];
	default:
		return NULL;
	}
}

struct strings
format_key(struct arena *arena, const struct key *key, const void *section)
{
	const void *field = (const char *)section + key->offset;
	const char *text = format_scalar(arena, key, field);
	struct strings entries = { 0 };

	if (text)
		strings_add(arena, &entries, text);
	return key->kind == KEY_LIST ? *(const struct strings *)field : entries;
}
