#include "policy/keys.h"

#include <ctype.h>
#include <strings.h>

#include "base/error.h"
#include "policy/spelling.h"

#define FIELD(member) offsetof(union key_fields, member), sizeof(((union key_fields *)0)->member)
#define LIMIT(member, which) FIELD(member.limits[which]), KEY_LIMIT, .floor = &floors[which]

static const struct key_floor floors[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { 4 << 20, units_parse_size, units_size },
	[LIMIT_CPUS] = { 10, units_parse_cpus, units_cpus },
	[LIMIT_TASKS] = { 1, units_parse_count, units_count },
	[LIMIT_TIMEOUT] = { 10, units_parse_duration, units_duration },
	[LIMIT_TMP_SIZE] = { 16 << 10, units_parse_size, units_size },
	[LIMIT_WORK_SIZE] = { 16 << 10, units_parse_size, units_size },
};
static const struct key_floor idle_floor = { POLICY_IDLE_LEAST_MS, units_parse_duration,
					     units_duration };
static const struct key_floor wait_floor = { 1000, units_parse_duration, units_duration };
static const struct key_floor count_floor = { 1, units_parse_count, units_count };
static const struct key_floor bytes_floor = { 1 << 10, units_parse_size, units_size };

static const struct key top_keys[] = {
	{ "version", FIELD(version), .kind = KEY_VERSION },
};

static const struct key level_keys[] = {
	{ "extends", FIELD(level.extends), KEY_TEXT, .check = value_name },
	{ "rung", FIELD(level.rung), KEY_RUNG, .flags = KEY_REQUIRED },
	{ "engine", FIELD(level.engine), .kind = KEY_ENGINE },
	{ "image", FIELD(level.image), KEY_TEXT, .check = value_word },
	{ "memory", LIMIT(level, LIMIT_MEMORY) },
	{ "cpus", LIMIT(level, LIMIT_CPUS) },
	{ "tasks", LIMIT(level, LIMIT_TASKS) },
	{ "timeout", LIMIT(level, LIMIT_TIMEOUT) },
	{ "tmp_size", LIMIT(level, LIMIT_TMP_SIZE) },
	{ "work_size", LIMIT(level, LIMIT_WORK_SIZE) },
	{ "idle", FIELD(level.idle), KEY_LIMIT, .floor = &idle_floor },
	{ "workdirs", FIELD(level.workdirs), KEY_LIST, KEY_NOT_EMPTY, .check = value_path },
	{ "keep_env", FIELD(level.keep_env), KEY_LIST, .check = value_pattern },
	{ "env", FIELD(level.env), KEY_LIST, KEY_PAIRS | KEY_ADDS, .check = value_assignment },
	{ "toolchains", FIELD(level.toolchains), KEY_LIST, .check = value_name },
	{ "protect", FIELD(level.protect), KEY_LIST, KEY_ADDS, .check = value_protected_path },
	{ "seccomp", FIELD(level.seccomp), KEY_TEXT, .check = value_path },
	{ "require_cgroup", FIELD(level.require_cgroup), .kind = KEY_SWITCH },
	{ "home", FIELD(level.home), .kind = KEY_HOME },
	{ "snapshot", FIELD(level.snapshot), .kind = KEY_SWITCH },
	{ "snapshot_skip", FIELD(level.snapshot_skip), KEY_LIST, .check = value_file_pattern },
	{ "snapshot_size", FIELD(level.snapshot_size), KEY_LIMIT,
	  .floor = &floors[LIMIT_WORK_SIZE] },
	{ "hide", FIELD(level.hide), KEY_LIST, KEY_ADDS, .check = value_file_pattern },
	{ "hold", FIELD(level.hold), KEY_LIST, KEY_ADDS, .check = value_file_pattern },
	{ "git", FIELD(level.git), .kind = KEY_SWITCH },
};

static const struct key toolchain_keys[] = {
	{ "extends", FIELD(toolchain.extends), KEY_TEXT, .check = value_name },
	{ "read", FIELD(toolchain.read), KEY_LIST, .check = value_tool_path },
	{ "env", FIELD(toolchain.env), KEY_LIST, KEY_PAIRS, .check = value_tool_assignment },
	{ "keep_env", FIELD(toolchain.keep_env), KEY_LIST, .check = value_pattern },
	{ "programs", FIELD(toolchain.programs), KEY_LIST, .check = value_word },
};

static const struct key grant_keys[] = {
	{ "extends", FIELD(grant.extends), KEY_TEXT, .check = value_name },
	{ "archive", FIELD(grant.archive), KEY_LIST, .check = value_path },
	{ "read", FIELD(grant.read), KEY_LIST, .check = value_path },
	{ "write", FIELD(grant.write), KEY_LIST, .check = value_path },
	{ "allow", FIELD(grant.allow), KEY_LIST, .check = value_allow_or_any },
	{ "tunnel", FIELD(grant.tunnel), KEY_LIST, .check = value_host },
	{ "tcp", FIELD(grant.tcp), KEY_LIST, .check = value_tcp },
	{ "methods", FIELD(grant.methods), KEY_LIST, KEY_NOT_EMPTY | KEY_REPLACES,
	  .check = value_method },
	{ "post", FIELD(grant.post), KEY_LIST, .check = value_post },
	{ "requests", FIELD(grant.requests), KEY_BUDGET, .floor = &count_floor },
	{ "bytes", FIELD(grant.bytes), KEY_BUDGET, .floor = &bytes_floor },
	{ "resolve", FIELD(grant.resolve), KEY_LIST, KEY_PAIRS, .check = value_resolve },
	{ "ca_file", FIELD(grant.ca_file), KEY_TEXT, .check = value_path },
	{ "secrets", FIELD(grant.secrets), KEY_LIST, .check = value_name },
	{ "capabilities", FIELD(grant.capabilities), KEY_LIST, .check = value_name },
	{ "publish", FIELD(grant.publish), KEY_LIST, .check = value_ports },
	{ "websocket", FIELD(grant.websocket), .kind = KEY_SWITCH },
	{ "approve", FIELD(grant.approve), .kind = KEY_APPROVER },
	{ "approve_timeout", FIELD(grant.approve_timeout), KEY_LIMIT, .floor = &wait_floor },
};

static const struct key secret_keys[] = {
	{ "env", FIELD(secret.env), KEY_TEXT, KEY_REQUIRED, .check = value_variable },
	{ "hosts", FIELD(secret.hosts), KEY_LIST, KEY_REQUIRED | KEY_NOT_EMPTY,
	  .check = value_host },
	{ "header", FIELD(secret.headers), KEY_LIST, KEY_NOT_EMPTY, .check = value_header },
	{ "git", FIELD(secret.git), .kind = KEY_SWITCH },
	{ "store", FIELD(secret.system), .kind = KEY_STORE },
	{ "users", FIELD(secret.users), KEY_LIST, .check = value_user },
};

static const struct key source_keys[] = {
	{ "grants", FIELD(source.grants), KEY_LIST, .check = value_name },
	{ "paths", FIELD(source.paths), KEY_LIST, .check = value_path },
};

static const struct key proxy_keys[] = {
	{ "upstream", FIELD(upstream), KEY_TEXT, .check = value_upstream },
};

static const struct key helper_keys[] = {
	{ "memory", FIELD(helper.memory), KEY_LIMIT, .floor = &floors[LIMIT_MEMORY] },
	{ "cpus", FIELD(helper.cpus), KEY_LIMIT, .floor = &floors[LIMIT_CPUS] },
	{ "tasks", FIELD(helper.tasks), KEY_LIMIT, .floor = &floors[LIMIT_TASKS] },
	{ "connections", FIELD(helper.connections), KEY_LIMIT, .floor = &count_floor },
	{ "foreign_mounts", FIELD(helper.foreign_mounts), .kind = KEY_SWITCH },
};

_Static_assert(MAX(COUNT_OF(level_keys), COUNT_OF(grant_keys)) <= KEYS_MAX, "raise KEYS_MAX");

const struct section_kind section_kinds[SECTION_TYPE_COUNT] = {
	[SECTION_TOP] = { "", false, top_keys, COUNT_OF(top_keys) },
	[SECTION_TRUST] = { "trust", false, NULL, 0 },
	[SECTION_DEFAULTS] = { "defaults", false, level_keys, COUNT_OF(level_keys) },
	[SECTION_LEVEL] = { "level", true, level_keys, COUNT_OF(level_keys) },
	[SECTION_GRANT] = { "grant", true, grant_keys, COUNT_OF(grant_keys) },
	[SECTION_SECRET] = { "secret", true, secret_keys, COUNT_OF(secret_keys) },
	[SECTION_TOOLCHAIN] = { "toolchain", true, toolchain_keys, COUNT_OF(toolchain_keys) },
	[SECTION_SOURCE] = { "source", true, source_keys, COUNT_OF(source_keys) },
	[SECTION_PROXY] = { "proxy", false, proxy_keys, COUNT_OF(proxy_keys) },
	[SECTION_HELPER] = { "helper", false, helper_keys, COUNT_OF(helper_keys) },
};

const struct key *
keys_find(enum section_type type, const char *name)
{
	FOR_EACH_IN(key, section_kinds[type])
		if (strcasecmp(key->name, name) == 0)
			return key;
	return NULL;
}

int
keys_refuse(struct arena *arena, enum section_type type, const char *name)
{
	struct strings known = { 0 };

	if (keys_find(SECTION_TOP, name))
		return error_set(-EINVAL, "\"%s\" belongs above the first section. Move it there.",
				 name);
	if (strchr(name, '/'))
		return error_set(-EINVAL, "the row \"%.80s\" belongs in [trust]. Move it there.",
				 name);
	for (enum section_type other = SECTION_DEFAULTS; other < SECTION_TYPE_COUNT; other++)
		if (keys_find(other, name))
			return error_set(-EINVAL,
					 "the key \"%s\" does not belong here. Move it to [%s%s].",
					 name, section_kinds[other].word,
					 section_kinds[other].named ? " NAME" : "");
	FOR_EACH_IN(key, section_kinds[type])
		strings_add(arena, &known, key->name);
	return error_set(-EINVAL, "unknown key \"%.80s\". %s", name,
			 spelling_advice(arena, name, &known));
}

static int
read_limit(const struct key_floor *floor, const char *text, uint64_t *result)
{
	uint64_t value = LIMIT_NONE;

	if (strcasecmp(text, "none") != 0)
		TRY(floor->parse(text, &value));
	if (value < floor->least)
		return error_set(-ERANGE,
				 "\"%.80s\" is too small. Write at least %s, or none for no limit.",
				 text, floor->format(floor->least).text);
	*result = value;
	return 0;
}

int
policy_parse_limit(enum limit limit, const char *text, uint64_t *value)
{
	return read_limit(&floors[limit], text, value);
}

int
policy_split_budget(struct arena *arena, const char **text, uint64_t *refill_ms)
{
	const char *slash = strchr(*text, '/'), *period;

	*refill_ms = 0;
	if (!slash)
		return 0;
	period = syntax_trim(arena, slash + 1, strlen(slash + 1));
	if (isalpha((uint8_t)*period))
		period = arena_printf(arena, "1%s", period);
	if (units_parse_duration(period, refill_ms) < 0 || *refill_ms < PLAN_REFILL_LEAST_MS ||
	    *refill_ms > PLAN_REFILL_MOST_MS)
		return value_refuse(*text, "after the / write a time from a second to a day, such "
					   "as s, m, 10m, h or d.");
	*text = syntax_trim(arena, *text, slash - *text);
	if (strcasecmp(*text, "none") == 0)
		return value_refuse(*text, "it needs no refill. Remove the / and what follows.");
	return 0;
}

const char *
policy_join_budget(struct arena *arena, const char *amount, uint64_t refill_ms)
{
	if (!refill_ms)
		return amount;
	return arena_printf(arena, "%s/%s", amount, units_duration(refill_ms).text);
}

static int
read_budget(struct arena *arena, const struct key_floor *floor, const char *text,
	    struct policy_budget *budget)
{
	TRY(policy_split_budget(arena, &text, &budget->refill_ms));
	return read_limit(floor, text, &budget->amount);
}

/* Returns the index of `text` among the words. */
static int
choose(struct arena *arena, const char *text, const char *const *words, size_t count)
{
	const struct strings known = { (char **)words, count };

	for (size_t i = 0; i < count; i++)
		if (strcasecmp(words[i], text) == 0)
			return (int)i;
	return error_set(-EINVAL, "cannot read \"%.80s\". Write one of: %s.", text,
			 strings_join(arena, &known, ", "));
}

/* The words come in pairs: false, then true. */
static int
read_bool(struct arena *arena, const char *text, const char *const *words, size_t count,
	  bool *value)
{
	int index = choose(arena, text, words, count);

	TRY(index);
	*value = index % 2;
	return 0;
}

static int
read_approver(struct arena *arena, const char *text, enum plan_approver *approver)
{
	static const char *const words[] = { "no", "yes", "false", "true",  "off",
					     "on", "0",   "1",     "person" };
	int index = choose(arena, text, words, COUNT_OF(words));

	TRY(index);
	if (same(words[index], "person"))
		*approver = PLAN_APPROVER_PERSON;
	else
		*approver = index % 2 ? PLAN_APPROVER_GATEWAY : PLAN_APPROVER_NONE;
	return 0;
}

static int
read_engine(struct arena *arena, const char *text, enum plan_engine *engine)
{
	int index = choose(arena, text, plan_engine_names, PLAN_ENGINE_COUNT);

	TRY(index);
	*engine = index;
	return 0;
}

static int
read_home(struct arena *arena, const char *text, enum plan_home *home)
{
	int index = choose(arena, text, plan_home_names, PLAN_HOME_COUNT);

	TRY(index);
	*home = index;
	return 0;
}

static int
read_rung(const char *text, uint32_t *rung)
{
	uint64_t value;

	if (units_parse_count(text, &value) < 0 || value > KEYS_RUNG_MAX + 2)
		return value_refuse(text, "write 0, 1, 2 or 3.");
	if (value > KEYS_RUNG_MAX)
		return error_set(-ENOTSUP,
				 "%s is a %s. Osabox has no engine for that, and never runs at a "
				 "lower rung than was asked for. Its highest is rung 3 (gVisor).",
				 text, value == KEYS_RUNG_MAX + 1 ? "microVM" : "virtual machine");
	*rung = value;
	return 0;
}

static int
read_version(const char *text, uint64_t *version)
{
	if (units_parse_count(text, version) < 0 || *version == 0)
		return value_refuse(text, "write the number of the format, such as 1.");
	if (*version > POLICY_VERSION)
		return error_set(
			-ENOTSUP,
			"%.80s is newer than this Osabox, which reads version %d. Upgrade Osabox.",
			text, POLICY_VERSION);
	return 0;
}

int
keys_set(struct arena *arena, const struct key *key, struct syntax_entry *entry, void *field)
{
	static const char *const switches[] = {
		"no", "yes", "false", "true", "off", "on", "0", "1"
	};
	static const char *const stores[] = { "user", "system" };

	switch (key->kind) {
	case KEY_LIMIT:
		return read_limit(key->floor, entry->text, field);
	case KEY_BUDGET:
		return read_budget(arena, key->floor, entry->text, field);
	case KEY_SWITCH:
		return read_bool(arena, entry->text, switches, COUNT_OF(switches), field);
	case KEY_STORE:
		return read_bool(arena, entry->text, stores, COUNT_OF(stores), field);
	case KEY_APPROVER:
		return read_approver(arena, entry->text, field);
	case KEY_RUNG:
		return read_rung(entry->text, field);
	case KEY_ENGINE:
		return read_engine(arena, entry->text, field);
	case KEY_HOME:
		return read_home(arena, entry->text, field);
	case KEY_VERSION:
		return read_version(entry->text, field);
	default:
		TRY(key->check(arena, entry));
		*(const char **)field = entry->text;
		return 0;
	}
}
