/* Reads sections, keys and rows, and refuses whatever a line shows by itself to be wrong. */
#include <ctype.h>
#include <fnmatch.h>
#include <search.h>
#include <strings.h>

#include "base/error.h"
#include "policy/draft.h"
#include "policy/spelling.h"

/* A name that may stand once in its scope: a type of section, or the line of a section or row. */
struct claim {
	size_t scope;
	const char *name; /* up to the first "=" */
	unsigned line;
};

#define SCOPE_OF_LINE(line) (SECTION_TYPE_COUNT + (size_t)(line))

static int
compare_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;
	size_t a_length, b_length;

	if (a->scope != b->scope)
		return a->scope < b->scope ? -1 : 1;
	a_length = strcspn(a->name, "=");
	b_length = strcspn(b->name, "=");
	if (a_length != b_length)
		return a_length < b_length ? -1 : 1;
	return memcmp(a->name, b->name, a_length);
}

/* Returns 0, or the line of the earlier claim. */
static unsigned
claim(struct draft *draft, size_t scope, const char *name)
{
	struct claim *wanted = arena_alloc(&draft->policy->arena, sizeof(*wanted)), **holder;

	*wanted = (struct claim){ scope, name, draft->line };
	holder = must(tsearch(wanted, &draft->claims, compare_claims));
	return *holder == wanted ? 0 : (*holder)->line;
}

unsigned
draft_line_of(const struct draft *draft, size_t scope, const char *name)
{
	struct claim **holder =
		tfind(&(struct claim){ scope, name, 0 }, &draft->claims, compare_claims);

	return holder ? (*holder)->line : 0;
}

unsigned
draft_claim(struct draft *draft, enum section_type type, const char *name)
{
	return claim(draft, type, name);
}

unsigned
draft_key_line(const struct draft_section *section, const char *name)
{
	return section
		->key_lines[keys_find(section->type, name) - section_kinds[section->type].items];
}

struct strings
draft_names(const struct draft *draft, enum section_type type)
{
	struct arena *arena = &draft->policy->arena;
	struct strings names = { 0 };

	FOR_EACH_IN(section, draft->sections)
		if (section->type == type)
			strings_add(arena, &names, section->name);
	FOR_EACH_IN(section, draft->presets)
		if (section->type == type && !strings_contain(&names, section->name))
			strings_add(arena, &names, section->name);
	return names;
}

static void
leave_to_arena(void *memory UNUSED)
{
}

void
draft_free(struct draft *draft)
{
	tdestroy(TAKE(draft->claims), leave_to_arena);
}

static struct draft_section *
current_section(const struct draft *draft)
{
	return &draft->sections.items[draft->sections.count - 1];
}

static void
use_name(struct draft *draft, enum section_type type, const char *name)
{
	*ARENA_APPEND(&draft->policy->arena, draft->uses) =
		(struct draft_use){ type, name, draft->line };
}

static int
find_section_type(struct arena *arena, const char *word)
{
	struct strings known = { 0 };

	for (int type = SECTION_TRUST; type < SECTION_TYPE_COUNT; type++)
		if (strcasecmp(section_kinds[type].word, word) == 0)
			return type;
	for (int type = SECTION_TRUST; type < SECTION_TYPE_COUNT; type++)
		strings_add(arena, &known, section_kinds[type].word);
	return error_set(-EINVAL, "unknown section \"%.80s\". %s", word,
			 spelling_advice(arena, word, &known));
}

static int
open_section(struct draft *draft, const char *title)
{
	struct arena *arena = &draft->policy->arena;
	size_t length = strcspn(title, SYNTAX_BLANKS);
	int type = find_section_type(arena, arena_copy_bytes(arena, title, length));
	struct syntax_entry name = { .text = syntax_trim(arena, title + length,
							 strlen(title + length)) };
	unsigned earlier;

	TRY(type);
	if (section_kinds[type].named != (*name.text != '\0'))
		return error_set(-EINVAL, "this section takes %s name. Write [%s%s].",
				 *name.text ? "no" : "a", section_kinds[type].word,
				 *name.text ? "" : " NAME");
	if (*name.text)
		TRY(value_name(arena, &name));
	/* The names of type SECTION_TRUST are its rows, and no row is called "". */
	earlier = claim(draft, type, name.text);
	if (earlier)
		return error_set(-EINVAL, "[%s] already stands on line %u. Merge the two.", title,
				 earlier);
	*ARENA_APPEND(arena, draft->sections) =
		(struct draft_section){ .type = type, .name = name.text, .line = draft->line };
	draft->key = NULL;
	draft->in_row = false;
	return 0;
}

/* Takes "level + grant + grant", or a part of it. */
static int
extend_row(struct draft *draft, const char *rest)
{
	struct policy *policy = draft->policy;
	struct policy_row *row = &policy->rows.items[policy->rows.count - 1];
	struct syntax_entry name;
	int found;

	while ((found = syntax_next_entry(&policy->arena, &rest, "+,", &name)) > 0) {
		if (name.enclosed) {
			TRY(extend_row(draft, name.text));
			continue;
		}
		if (strpbrk(name.text, SYNTAX_BLANKS "/"))
			return value_refuse(name.text,
					    "write a row as agent/trust = level + grant + grant.");
		TRY(value_name(&policy->arena, &name));
		use_name(draft, row->level ? SECTION_GRANT : SECTION_LEVEL, name.text);
		if (!row->level)
			row->level = name.text;
		else if (!claim(draft, SCOPE_OF_LINE(row->line), name.text))
			strings_add(&policy->arena, &row->grants, name.text);
	}
	return found;
}

static int
read_row_name(struct arena *arena, const char *text, size_t length, const char **name)
{
	struct syntax_entry entry = { .text = syntax_trim(arena, text, length) };

	if (!strchr(entry.text, '*'))
		TRY(value_name(arena, &entry));
	else if (!same(entry.text, "*"))
		return value_refuse(entry.text,
				    "a * stands for a whole name, never for a part of one.");
	*name = entry.text;
	return 0;
}

static int
open_row(struct draft *draft, const struct syntax_line *line)
{
	struct arena *arena = &draft->policy->arena;
	const char *slash = strchr(line->key, '/');
	struct policy_row row = { .line = draft->line };
	unsigned earlier;

	if (!slash)
		return value_refuse(
			line->key,
			"a row of [trust] starts with agent/trust, such as researcher/*.");
	TRY(read_row_name(arena, line->key, slash - line->key, &row.agent));
	TRY(read_row_name(arena, slash + 1, strlen(slash + 1), &row.trust));
	earlier = claim(draft, SECTION_TRUST, arena_printf(arena, "%s/%s", row.agent, row.trust));
	if (earlier)
		return error_set(-EINVAL,
				 "the row %s/%s already stands on line %u. Keep one of them.",
				 row.agent, row.trust, earlier);
	*ARENA_APPEND(arena, draft->policy->rows) = row;
	draft->in_row = true;
	return extend_row(draft, line->value);
}

static int
extend_list(struct draft *draft, const char *rest)
{
	struct arena *arena = &draft->policy->arena;
	struct draft_section *section = current_section(draft);
	const struct key *key = draft->key;
	struct strings *list = keys_field(key, &section->fields);
	struct syntax_entry entry;
	int found;

	while ((found = syntax_next_entry(arena, &rest, ",", &entry)) > 0) {
		if (value_is_list(key->check, &entry)) {
			TRY(extend_list(draft,
					entry.text)); /* two kinds of quote: at most two deep */
			continue;
		}
		TRY(key->check(arena, &entry));
		if (key->flags & KEY_PAIRS &&
		    claim(draft, SCOPE_OF_LINE(section->line), entry.text))
			return error_set(-EINVAL, "%.*s is set twice in this section. Keep one.",
					 (int)strcspn(entry.text, "="), entry.text);
		if (key->flags & KEY_ADDS && list->count == POLICY_ADDED_MAX)
			return error_set(-E2BIG, "it takes at most %d entries. Shorten it.",
					 POLICY_ADDED_MAX);
		if (key == keys_find(SECTION_GRANT, "secrets"))
			use_name(draft, SECTION_SECRET, entry.text);
		if (key == keys_find(SECTION_SOURCE, "grants"))
			use_name(draft, SECTION_GRANT, entry.text);
		if (same(key->name, "env") && value_needs_shell(entry.text))
			*ARENA_APPEND(arena, draft->policy->literals) =
				(struct policy_literal){ entry.text, draft->line };
		if (same(key->name, "toolchains"))
			use_name(draft, SECTION_TOOLCHAIN, entry.text);
		*ARENA_APPEND(arena, *list) = entry.text;
	}
	return found;
}

static int
set_scalar(struct draft *draft, const char *value)
{
	struct arena *arena = &draft->policy->arena;
	struct syntax_entry entry;
	int found = syntax_next_entry(arena, &value, "", &entry);

	TRY(found);
	if (!found)
		return error_set(-EINVAL,
				 "it has no value. Write one on this line, or remove the key.");
	return keys_set(arena, draft->key, &entry,
			keys_field(draft->key, &current_section(draft)->fields));
}

static int
take_value(struct draft *draft, const char *value)
{
	int code =
		draft->key->kind == KEY_LIST ? extend_list(draft, value) : set_scalar(draft, value);

	return code < 0 ? error_set(code, "%s: %s", draft->key->name, error_text()) : 0;
}

static int
refuse_key(struct draft *draft, const char *name)
{
	int code = keys_refuse(&draft->policy->arena, current_section(draft)->type, name);

	if (draft->key && draft->key->kind == KEY_LIST &&
	    (draft->key->flags & KEY_PAIRS || strchr(name, '.')))
		return error_set(code, "%s To continue %s, indent the line more than that key.",
				 error_text(), draft->key->name);
	return code;
}

static int
open_key(struct draft *draft, const struct syntax_line *line)
{
	struct draft_section *section = current_section(draft);
	const struct key *key = keys_find(section->type, line->key);
	unsigned *first;

	if (!key)
		return refuse_key(draft, line->key);
	first = &section->key_lines[key - section_kinds[section->type].items];
	if (*first && key->kind != KEY_LIST)
		return error_set(-EINVAL, "%s is already set on line %u. Keep one of them.",
				 key->name, *first);
	if (!*first)
		*first = draft->line;
	draft->key = key;
	return take_value(draft, line->value);
}

/*
 * The key that an indented line may mean, though it could be an entry such as HOME=/a or git:8443.
 * Only the first release's keys count, so that no new key changes what a policy says.
 */
static const struct key *
find_rival_key(const struct draft *draft, const char *name)
{
	static const char first[] =
		"@(allow|approve|archive|bytes|ca_file|capabilities|connections|cpus|engine|env|"
		"foreign_mounts|header|hosts|image|keep_env|memory|methods|protect|read|requests|"
		"require_cgroup|resolve|rung|seccomp|secrets|store|tasks|timeout|tmp_size|tunnel|"
		"upstream|users|version|work_size|workdirs|write)";

	if (fnmatch(first, name, FNM_EXTMATCH | FNM_CASEFOLD) != 0)
		return NULL;
	return keys_find(current_section(draft)->type, name);
}

/*
 * An indented line continues the one above unless it looks like a key or a row. Entries such as
 * host:8443 and NAME=VALUE look a little like keys too, and are told apart here.
 */
static int
is_continuation(const struct draft *draft, const struct syntax_line *line)
{
	const char *separator;
	bool known;

	if (line->indent == 0 || (!draft->key && !draft->in_row))
		return false;
	if (!line->key || draft->in_row)
		return !line->key;
	if (!syntax_made_of(line->key, SYNTAX_WORD "-"))
		return !strstr(line->text, " = ") || strpbrk(line->key, "\"'");
	separator = line->text + strlen(line->key);
	known = find_rival_key(draft, line->key);
	if (*separator == ':')
		return !known && isdigit((uint8_t)separator[1]);
	if (*separator != '=' || !(draft->key->flags & KEY_PAIRS))
		return false;
	if (syntax_made_of(line->key, SYNTAX_CAPITALS SYNTAX_DIGITS "_"))
		return !known || line->indent != draft->indent;
	if (known && line->indent != draft->indent)
		return error_set(
			-EINVAL,
			"\"%s\" could be a key, or could continue %s. Remove the indent, or "
			"put the entry in quotes.",
			line->key, draft->key->name);
	return line->indent != draft->indent;
}

static int
continue_line(struct draft *draft, const char *text)
{
	const struct key *bare = find_rival_key(draft, text);

	if (draft->in_row)
		return extend_row(draft, text);
	if (bare && (bare->kind == KEY_SWITCH || bare->kind == KEY_APPROVER))
		return value_refuse(text, "this key needs a value. Add = yes.");
	if (draft->key->kind != KEY_LIST)
		return error_set(-EINVAL,
				 "this indented line would continue %s, which takes one value. "
				 "Write it as key = value.",
				 draft->key->name);
	return take_value(draft, text);
}

static int
take_line(void *context, const struct syntax_line *line)
{
	struct draft *draft = context;
	int continues;

	if (line->section)
		return open_section(draft, line->section);
	continues = is_continuation(draft, line);
	TRY(continues);
	if (continues)
		return continue_line(draft, line->text);
	if (!line->key)
		return value_refuse(line->text,
				    "write key = value, indent a line that continues a list, "
				    "or start a comment with # or ;.");
	draft->indent = line->indent;
	if (current_section(draft)->type == SECTION_TRUST)
		return open_row(draft, line);
	return open_key(draft, line);
}

int
draft_parse(struct draft *draft, const char *text, size_t length)
{
	ARENA_APPEND(&draft->policy->arena, draft->sections)->type = SECTION_TOP;
	return syntax_read(text, length, take_line, draft, &draft->line);
}
