#include "audit/denials.h"

static json_t *
field(const json_t *object, const char *key)
{
	return json_object_get(object, key) ?: json_null();
}

static void
count_one(json_t *object)
{
	json_t *count = json_object_get(object, "count");

	json_integer_set(count, json_integer_value(count) + 1);
}

/* NULL if there are as many other groups as a line may have. */
static json_t *
group_of(json_t *groups, const json_t *fields)
{
	json_t *host = field(fields, "host"), *reason = field(fields, "reason"), *group;
	size_t index;

	json_array_foreach(groups, index, group)
		if (json_equal(field(group, "host"), host) &&
		    json_equal(field(group, "reason"), reason))
			return group;
	if (json_array_size(groups) == AUDIT_DENIAL_GROUPS)
		return NULL;
	group = must(json_pack("{sO sO si}", "host", host, "reason", reason, "count", 0));
	return json_array_append_new(groups, group) < 0 ? NULL : group;
}

bool
audit_denials_admit(struct audit_denials *denials, const json_t *fields)
{
	json_t *group;

	if (denials->written < AUDIT_DENIAL_BYTES) {
		denials->written += json_dumpb(fields, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII);
		return true;
	}
	if (!denials->omitted)
		denials->omitted =
			must(json_pack("{sO sO si s[]}", "session", field(fields, "session"),
				       "agent", field(fields, "agent"), "count", 0, "denials"));
	count_one(denials->omitted);
	group = group_of(json_object_get(denials->omitted, "denials"), fields);
	if (group)
		count_one(group);
	return false;
}
