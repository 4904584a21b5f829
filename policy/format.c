#include "policy/format.h"

static const char *
format_scalar(struct arena *arena, const struct key *key, const void *field)
{
	const uint64_t *limit = field;
	const enum plan_home *home = field;

	switch (key->kind) {
	case KEY_TEXT:
		return *(const char *const *)field;
	case KEY_LIMIT:
		if (*limit == LIMIT_NONE)
			return "none";
		return *limit ? arena_copy(arena, key->floor->format(*limit).text) : NULL;
	case KEY_SWITCH:
		return *(const bool *)field ? "yes" : NULL;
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
