#include "policy/inherit.h"

#include "base/error.h"
#include "policy/built_in.h"
#include "policy/spelling.h"

#define DEPTH_MAX 16
/* A short file could otherwise have long lists compared and copied for thousands of sections. */
#define STEPS_MAX (1 << 20)

int
inherit_read_presets(struct draft *draft)
{
	struct draft presets = { .policy = draft->policy };
	int code;

	if (draft->presets.count > 0)
		return 0;
	code = draft_parse(&presets, POLICY_PRESETS, strlen(POLICY_PRESETS));
	draft_free(&presets);
	if (code < 0)
		return error_set(code, "presets.ini:%u: %s", presets.line, error_text());
	draft->presets = presets.sections;
	return 0;
}

const struct draft_section *
inherit_find_preset(const struct draft *draft, enum section_type type, const char *name)
{
	FOR_EACH_IN(section, draft->presets)
		if (section->type == type && same(section->name, name))
			return section;
	return NULL;
}

static int
compare_line(const void *line, const void *section)
{
	return (int)*(const unsigned *)line - (int)((const struct draft_section *)section)->line;
}

static const struct draft_section *
find_own(const struct draft *draft, enum section_type type, const char *name)
{
	unsigned line = draft_line_of(draft, type, name);

	return line ? bsearch(&line, draft->sections.items, draft->sections.count,
			      sizeof(*draft->sections.items), compare_line)
		    : NULL;
}

static bool
adds(enum section_type type, const struct key *key)
{
	if (type != SECTION_LEVEL)
		return key->kind == KEY_LIST && !(key->flags & KEY_REPLACES);
	return key->flags & KEY_ADDS;
}

static bool
overrides(const struct key *key, const struct strings *own, const char *entry)
{
	if (!(key->flags & KEY_PAIRS))
		return strings_contain(own, entry);
	FOR_EACH_IN(other, *own)
		if (strncmp(*other, entry, strcspn(entry, "=") + 1) == 0)
			return true;
	return false;
}

static void
prepend(struct arena *arena, const struct key *key, struct strings *own,
	const struct strings *inherited)
{
	struct strings both = { 0 };

	FOR_EACH_IN(entry, *inherited)
		if (!overrides(key, own, *entry))
			*ARENA_APPEND(arena, both) = *entry;
	FOR_EACH_IN(entry, *own)
		*ARENA_APPEND(arena, both) = *entry;
	*own = both;
}

/* A message about a key that comes from a preset names the line of the section that takes it. */
static int
take_key(struct draft *draft, struct draft_section *section, const struct draft_section *from,
	 const struct key *key)
{
	size_t index = key - section_kinds[section->type].items;
	const void *field = (const char *)&from->fields + key->offset;
	const struct strings *inherited = field;
	struct strings *own = keys_field(key, &section->fields);

	if (!from->key_lines[index])
		return 0;
	if (!section->key_lines[index]) {
		memcpy(keys_field(key, &section->fields), field, key->size);
		section->key_lines[index] =
			from == inherit_find_preset(draft, from->type, from->name)
				? section->line
				: from->key_lines[index];
	} else if (adds(section->type, key)) {
		if (draft_key_line(section, "extends"))
			draft->steps += inherited->count * (own->count + 1);
		if (draft->steps > STEPS_MAX)
			return error_set(-E2BIG,
					 "extends: too much of %s would be merged. Shorten the "
					 "lists, or let a row name several grants.",
					 key->name);
		prepend(&draft->policy->arena, key, own, inherited);
	}
	return 0;
}

static int
take_keys(struct draft *draft, struct draft_section *section, const struct draft_section *from,
	  bool only_added)
{
	if (!from)
		return 0;
	FOR_EACH_IN(key, section_kinds[section->type])
		if (!only_added || adds(section->type, key))
			TRY(take_key(draft, section, from, key));
	return 0;
}

static const char *
parent_name(const struct draft_section *section)
{
	if (section->type == SECTION_LEVEL)
		return section->fields.level.extends;
	if (section->type == SECTION_TOOLCHAIN)
		return section->fields.toolchain.extends;
	return section->type == SECTION_GRANT ? section->fields.grant.extends : NULL;
}

static int
refuse_parent(struct draft *draft, const struct draft_section *child)
{
	struct arena *arena = &draft->policy->arena;
	const char *word = section_kinds[child->type].word, *name = parent_name(child);
	struct strings known = draft_names(draft, child->type);

	if (same(name, child->name))
		return error_set(
			-EINVAL,
			"[%s %s] extends itself, and no preset has that name. Name another "
			"%s, or remove the key.",
			word, name, word);
	return error_set(-EINVAL, "extends: there is no [%s %s]. %s", word, name,
			 spelling_advice(arena, name, &known));
}

/*
 * A preset extends nothing, so it ends the chain. The lists of [defaults] come after its lists, or
 * its exceptions would lift what the policy hides and holds.
 */
static int
take_preset(struct draft *draft, struct draft_section *section, const struct draft_section *child,
	    const struct draft_section *defaults)
{
	const struct draft_section *preset;

	TRY(inherit_read_presets(draft));
	preset = inherit_find_preset(draft, child->type, parent_name(child));
	if (!preset)
		return refuse_parent(draft, child);
	TRY(take_keys(draft, section, defaults, true));
	return take_keys(draft, section, preset, false);
}

int
inherit_keys(struct draft *draft, struct draft_section *section,
	     const struct draft_section *defaults)
{
	const struct draft_section *child = section, *parent;
	struct strings chain = { 0 };
	AUTO_ARENA struct arena arena = { 0 };

	for (const char *name; (name = parent_name(child)); child = parent) {
		draft->line = draft_key_line(child, "extends");
		parent = same(name, child->name) ? NULL : find_own(draft, child->type, name);
		if (!parent) {
			TRY(take_preset(draft, section, child, defaults));
			break;
		}
		strings_add(&arena, &chain, child->name);
		if (strings_contain(&chain, name))
			return error_set(-ELOOP,
					 "extends goes in a circle: %s, %s. Remove it from one of "
					 "them.",
					 strings_join(&arena, &chain, ", "), name);
		if (chain.count > DEPTH_MAX)
			return error_set(-E2BIG,
					 "extends leads through more than %d sections. Merge some.",
					 DEPTH_MAX);
		TRY(take_keys(draft, section, parent, false));
	}
	return take_keys(draft, section, defaults, false);
}

bool
policy_is_preset(const char *word, const char *name)
{
	AUTO_ARENA struct arena arena = { 0 };

	return strstr(POLICY_PRESETS, arena_printf(&arena, "\n[%s %s]\n", word, name)) != NULL;
}

const char *
policy_name_section(struct arena *arena, const char *word, const char *name)
{
	if (policy_is_preset(word, name))
		return arena_printf(arena, "[%s %s] (with `extends = %s`, if that section is new)",
				    word, name, name);
	return arena_printf(arena, "[%s %s]", word, name);
}
