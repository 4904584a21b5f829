/* Turns a draft into a policy, and refuses what only the whole file shows to be wrong. */
#include <fnmatch.h>

#include "base/error.h"
#include "policy/inherit.h"
#include "policy/marks.h"
#include "policy/spelling.h"

#define ENGINE_BIT(engine) (1U << (engine))

static const struct {
	enum plan_engine usual;
	unsigned others;
} rung_engines[KEYS_RUNG_MAX + 1] = {
	{ PLAN_ENGINE_NONE, 0 },
	{ PLAN_ENGINE_NATIVE, 0 },
	{ PLAN_ENGINE_NATIVE, ENGINE_BIT(PLAN_ENGINE_PODMAN) },
	{ PLAN_ENGINE_GVISOR, 0 },
};

/* error_set(), which also notes the line that the error is about. */
#define ERROR_AT(draft, at, ...) ((draft)->line = (at), error_set(__VA_ARGS__))

static int
check_presence(struct draft *draft, struct draft_section *section)
{
	const struct section_kind *kind = &section_kinds[section->type];

	FOR_EACH_IN(key, *kind) {
		const struct strings *list = keys_field(key, &section->fields);
		unsigned line = section->key_lines[key - kind->items];
		bool is_missing = !line && key->flags & KEY_REQUIRED && kind->named;

		if (is_missing && policy_is_preset(kind->word, section->name))
			return ERROR_AT(
				draft, section->line, -EINVAL,
				"[%s %s] replaces the preset of that name, and has no \"%s\". "
				"To keep the preset's other keys, add `extends = %s`.",
				kind->word, section->name, key->name, section->name);
		if (is_missing)
			return ERROR_AT(draft, section->line, -EINVAL,
					"[%s %s] has no \"%s\". Add that key.", kind->word,
					section->name, key->name);
		if (line && key->flags & KEY_NOT_EMPTY && list->count == 0)
			return ERROR_AT(draft, line, -EINVAL,
					"%s is empty, which could mean none or "
					"any. Give it an entry.",
					key->name);
	}
	return 0;
}

static int
check_engine(struct draft *draft, const struct draft_section *section, struct policy_level *level)
{
	enum plan_engine usual = rung_engines[level->rung].usual;

	if (!draft_key_line(section, "engine"))
		level->engine = usual;
	if (level->engine != usual &&
	    !(rung_engines[level->rung].others & ENGINE_BIT(level->engine)))
		return ERROR_AT(draft, draft_key_line(section, "engine"), -EINVAL,
				"the engine %s does not fit [level %s], which is rung %u. "
				"Give that level engine = %s, or another rung.",
				plan_engine_names[level->engine], level->name, level->rung,
				plan_engine_names[usual]);
	if (level->seccomp && level->engine != PLAN_ENGINE_PODMAN)
		return ERROR_AT(draft, draft_key_line(section, "seccomp"), -EINVAL,
				"only podman takes a seccomp profile, and [level %s] uses "
				"the engine %s. Remove the key from it.",
				level->name, plan_engine_names[level->engine]);
	if (level->image && level->rung < 2)
		return ERROR_AT(draft, draft_key_line(section, "image"), -EINVAL,
				"an image needs rung 2 or 3, and [level %s] is rung %u. "
				"Set image only in such levels.",
				level->name, level->rung);
	return 0;
}

static int
finish_level(struct draft *draft, const struct draft_section *section)
{
	struct policy *policy = draft->policy;
	struct policy_level level = section->fields.level;

	level.name = section->name;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (!draft_key_line(section, limit_kinds[limit].key))
			level.limits[limit] = limit_kinds[limit].fallback;
	if (!draft_key_line(section, "idle"))
		level.idle = POLICY_IDLE_MS;
	if (!draft_key_line(section, "snapshot_size"))
		level.snapshot_size = POLICY_SNAPSHOT_SIZE;
	TRY(check_engine(draft, section, &level));
	if (policy->levels.count >= POLICY_LEVELS_MAX && !section->adopted)
		return ERROR_AT(draft, section->line, -E2BIG,
				"a policy has at most %d levels. Let rows share them.",
				POLICY_LEVELS_MAX);
	*ARENA_APPEND(&policy->arena, policy->levels) = level;
	return 0;
}

/* What the grant asks for that needs the proxy to see inside a connection, or NULL. */
static const char *
needs_inspection(const struct policy_grant *grant)
{
	FOR_EACH_IN(entry, grant->allow)
		if (strchr(*entry, '/'))
			return "paths in allow";
	if (grant->secrets.count > 0)
		return "secrets";
	return grant->approve ? "approve" : NULL;
}

/* The proxy sees nothing of plain TCP, so a key that seems to guard it would not. */
static int
check_tcp(struct draft *draft, const struct draft_section *section,
	  const struct policy_grant *grant)
{
	if (grant->tcp.count > 0 && grant->approve)
		return ERROR_AT(draft, draft_key_line(section, "tcp"), -EINVAL,
				"tcp cannot be combined with approve, because the proxy sees no "
				"requests in it. Give it a grant of its own.");
	FOR_EACH_IN(host, grant->tcp)
		FOR_EACH_IN(entry, grant->allow) {
			AUTO_FREE char *pattern = must(strndup(*entry, strcspn(*entry, "/")));

			if (same(pattern, *host) || fnmatch(pattern, *host, 0) == 0)
				return ERROR_AT(
					draft, draft_key_line(section, "tcp"), -EINVAL,
					"tcp would pass %s unopened, and allow has it inspected. "
					"Remove it from one of the two.",
					*host);
		}
	return 0;
}

static int
finish_grant(struct draft *draft, const struct draft_section *section)
{
	struct policy_grant grant = section->fields.grant;

	grant.name = section->name;
	if (!draft_key_line(section, "requests"))
		grant.requests.amount = POLICY_REQUESTS;
	if (!draft_key_line(section, "bytes"))
		grant.bytes.amount = POLICY_BYTES;
	if (grant.tunnel.count > 0 && needs_inspection(&grant))
		return ERROR_AT(draft, draft_key_line(section, "tunnel"),

				-EINVAL,
				"tunnel cannot be combined with %s, because the proxy does not see "
				"inside a tunnel. Give it a grant of its own.",
				needs_inspection(&grant));
	if (strings_contain(&grant.allow, PLAN_ANY_HOST) && grant.approve != PLAN_APPROVER_PERSON)
		return ERROR_AT(draft, draft_key_line(section, "allow"), -EINVAL,
				"allow: * would let every host through. Name the hosts, as in "
				"*.example.org, or add approve = person.");
	TRY(check_tcp(draft, section, &grant));
	*ARENA_APPEND(&draft->policy->arena, draft->policy->grants) = grant;
	return 0;
}

static int
finish_secret(struct draft *draft, const struct draft_section *section)
{
	struct policy_secret secret = section->fields.secret;

	secret.name = section->name;
	if (secret.headers.count == 0 ||
	    (secret.git && !strings_contain(&secret.headers, "Authorization")))
		strings_add(&draft->policy->arena, &secret.headers, "Authorization");
	if (secret.users.count > 0 && !secret.system)
		return ERROR_AT(draft, draft_key_line(section, "users"), -EINVAL,
				"users guards only the system's vault. Add store "
				"= system, or remove users.");
	*ARENA_APPEND(&draft->policy->arena, draft->policy->secrets) = secret;
	return 0;
}

static int
finish_source(struct draft *draft, const struct draft_section *section)
{
	struct policy_source source = section->fields.source;

	source.name = section->name;
	if (draft->policy->sources.count == POLICY_SOURCES_MAX)
		return ERROR_AT(draft, section->line, -E2BIG,
				"a policy has at most %d sources. Merge some.", POLICY_SOURCES_MAX);
	if (strlen(source.name) > MARKS_NAME_MAX)
		return ERROR_AT(draft, section->line, -E2BIG,
				"a source's name has at most %d characters. Shorten it.",
				MARKS_NAME_MAX);
	*ARENA_APPEND(&draft->policy->arena, draft->policy->sources) = source;
	return 0;
}

static int
finish_section(struct draft *draft, struct draft_section copy, const struct draft_section *defaults)
{
	struct draft_section *section = &copy;

	TRY(inherit_keys(draft, section, section->type == SECTION_LEVEL ? defaults : NULL));
	TRY(check_presence(draft, section));
	switch (section->type) {
	case SECTION_LEVEL:
		return finish_level(draft, section);
	case SECTION_GRANT:
		return finish_grant(draft, section);
	case SECTION_SECRET:
		return finish_secret(draft, section);
	case SECTION_TOOLCHAIN:
		section->fields.toolchain.name = section->name;
		*ARENA_APPEND(&draft->policy->arena, draft->policy->toolchains) =
			section->fields.toolchain;
		return 0;
	case SECTION_SOURCE:
		return finish_source(draft, section);
	case SECTION_PROXY:
		draft->policy->upstream = section->fields.upstream;
		return 0;
	case SECTION_HELPER:
		draft->policy->helper = section->fields.helper;
		return 0;
	default:
		return 0;
	}
}

/* It is as if the policy had, at `line`, a section that only extends the preset. */
static int
adopt(struct draft *draft, const struct draft_section *preset, unsigned line,
      struct draft_section defaults)
{
	static const char *const of_higher_rungs[] = { "engine", "image", "seccomp" };
	struct draft_section section = {
		.type = preset->type, .name = preset->name, .line = line, .adopted = true
	};

	if (draft_claim(draft, preset->type, preset->name))
		return 0;
	*(const char **)keys_field(keys_find(preset->type, "extends"), &section.fields) =
		preset->name;
	FOR_EACH(name, of_higher_rungs)
		defaults.key_lines[keys_find(SECTION_LEVEL, *name) -
				   section_kinds[SECTION_LEVEL].items] = 0;
	return finish_section(draft, section, &defaults);
}

static bool
is_defined(const struct draft *draft, enum section_type type, const char *name)
{
	return draft_line_of(draft, type, name) || inherit_find_preset(draft, type, name);
}

static int
check_use(struct draft *draft, const struct draft_use *use, const struct draft_section *defaults)
{
	const char *word = section_kinds[use->type].word;
	const struct draft_section *preset;
	struct strings known;

	if (draft_line_of(draft, use->type, use->name))
		return 0;
	draft->line = use->line;
	TRY(inherit_read_presets(draft));
	preset = inherit_find_preset(draft, use->type, use->name);
	if (preset)
		return adopt(draft, preset, use->line, *defaults);
	if ((use->type == SECTION_LEVEL || use->type == SECTION_GRANT) &&
	    (is_defined(draft, SECTION_LEVEL, use->name) ||
	     is_defined(draft, SECTION_GRANT, use->name)))
		return error_set(-EINVAL,
				 "\"%s\" is not a %s. Write one level first, and then the grants.",
				 use->name, word);
	known = draft_names(draft, use->type);
	return error_set(-EINVAL, "unknown %s \"%s\": there is no [%s %s]. %s", word, use->name,
			 word, use->name,
			 spelling_advice(&draft->policy->arena, use->name, &known));
}

/* What the sections above need: their toolchains. Or all the rest, for policy_with_presets(). */
static int
adopt_others(struct draft *draft, const struct draft_section *defaults)
{
	if (draft->whole)
		TRY(inherit_read_presets(draft));
	FOR_EACH_IN(preset, draft->presets) {
		bool wanted = draft->whole && preset->name;

		if (preset->type == SECTION_TOOLCHAIN)
			FOR_EACH_IN(level, draft->policy->levels)
				wanted |= strings_contain(&level->toolchains, preset->name);
		if (wanted)
			TRY(adopt(draft, preset, 1, *defaults));
	}
	return 0;
}

static int
check_settled(struct draft *draft, const struct policy_row *any_trust,
	      const struct policy_row *any_agent)
{
	const char *both =
		arena_printf(&draft->policy->arena, "%s/%s", any_trust->agent, any_agent->trust);

	if (draft_line_of(draft, SECTION_TRUST, both))
		return 0;
	return ERROR_AT(draft, MAX(any_trust->line, any_agent->line), -EINVAL,
			"the rows %s/* (line %u) and */%s (line %u) both match %s. "
			"Add a row for %s to settle it.",
			any_trust->agent, any_trust->line, any_agent->trust, any_agent->line, both,
			both);
}

/* Each pair that passes has a row of its own, so there are never more steps than rows. */
static int
check_overlaps(struct draft *draft)
{
	struct arena *arena = &draft->policy->arena;
	struct {
		struct policy_row *items;
		size_t count;
	} any_agent = { 0 };

	FOR_EACH_IN(row, draft->policy->rows)
		if (same(row->agent, "*") && !same(row->trust, "*"))
			*ARENA_APPEND(arena, any_agent) = *row;
	FOR_EACH_IN(row, draft->policy->rows) {
		if (same(row->agent, "*") || !same(row->trust, "*"))
			continue;
		FOR_EACH_IN(other, any_agent)
			TRY(check_settled(draft, row, other));
	}
	return 0;
}

static int
check_rows(struct draft *draft)
{
	FOR_EACH_IN(row, draft->policy->rows)
		if (!row->level)
			return ERROR_AT(draft, row->line, -EINVAL,
					"this row names no level. Write %s/%s = LEVEL.", row->agent,
					row->trust);
	if (!draft_line_of(draft, SECTION_TRUST, "*/*"))
		return ERROR_AT(draft, MAX(draft_line_of(draft, SECTION_TRUST, ""), 1),

				-EINVAL,
				"there is no */* row, which decides for everyone whom no other row "
				"names. Add */* = LEVEL under [trust].");
	return check_overlaps(draft);
}

int
draft_finish(struct draft *draft)
{
	const struct draft_section none = { .type = SECTION_DEFAULTS }, *defaults = &none;

	FOR_EACH_IN(section, draft->sections)
		if (section->type == SECTION_DEFAULTS)
			defaults = section;
	if (draft_key_line(defaults, "extends"))
		return ERROR_AT(draft, draft_key_line(defaults, "extends"), -EINVAL,
				"[defaults] cannot extend a level. Move the key to [level NAME].");
	FOR_EACH_IN(section, draft->sections)
		TRY(finish_section(draft, *section, defaults));
	FOR_EACH_IN(use, draft->uses)
		TRY(check_use(draft, use, defaults));
	TRY(adopt_others(draft, defaults));
	return check_rows(draft);
}
