/*
 * A pattern is cut into parts at its slashes, and one with no slash gets "**" in front. A place has
 * a byte for each part of each pattern, which is set if the next name is to be tried against it.
 */
#include "workspace/pattern.h"

#include <fnmatch.h>
#include <strings.h>

#define WILDCARDS "*?[\\"

struct pattern_part {
	const char *text;
	bool is_literal, any_depth;
	bool first, last, negated, directory_only; /* the last two are set in the last part */
};

const char *
pattern_fault(const char *text)
{
	AUTO_FREE char *copy = must(strdup(text + (*text == '!')));
	char *rest = copy;
	size_t backslashes = 0, length = strlen(copy);

	if (!copy[strspn(copy, "/")])
		return "it names no file. Write a pattern as in .gitignore, such as *.log or "
		       "/build/.";
	if (starts_with(copy, "~/"))
		return "a pattern is relative to the work directory. Leave \"~/\" out.";
	while (backslashes < length && copy[length - 1 - backslashes] == '\\')
		backslashes++;
	if (backslashes % 2)
		return "it ends in a backslash. Write two, or none.";
	if (strstr(copy, "//"))
		return "write one slash between names.";
	for (const char *part; (part = strsep(&rest, "/"));)
		if (same(part, ".") || same(part, ".."))
			return "write it without \".\" and \"..\". A slash in front stands for the "
			       "top of the work directory.";
	return NULL;
}

char *
pattern_for_path(struct arena *arena, const char *path)
{
	char *pattern = arena_alloc(arena, 2 * strlen(path) + 2), *end = pattern;

	for (*end++ = '/'; *path; *end++ = *path++)
		if (strchr(WILDCARDS, *path))
			*end++ = '\\';
	return pattern;
}

static struct pattern_part *
add_part(struct arena *arena, struct patterns *patterns, const char *text)
{
	struct pattern_part *part = ARENA_APPEND(arena, *patterns);

	*part = (struct pattern_part){
		.text = text,
		.is_literal = !strpbrk(text, WILDCARDS),
		.any_depth = same(text, "**"),
	};
	return part;
}

static void
add_pattern(struct arena *arena, struct patterns *patterns, const char *text)
{
	char *rest = arena_copy(arena, text + (*text == '!'));
	size_t first = patterns->count, length = strlen(rest);
	bool directory_only = length > 0 && rest[length - 1] == '/';
	struct pattern_part *last;

	rest[length - directory_only] = '\0';
	if (!strchr(rest, '/'))
		add_part(arena, patterns, "**");
	rest += *rest == '/';
	do
		last = add_part(arena, patterns, strsep(&rest, "/"));
	while (rest);
	if (last->any_depth)
		last = add_part(arena, patterns, "*");
	patterns->items[first].first = true;
	last->last = true;
	last->negated = *text == '!';
	last->directory_only = directory_only;
}

struct patterns
patterns_compile(struct arena *arena, const struct strings *list, unsigned flags)
{
	struct patterns patterns = { .flags = flags };

	FOR_EACH_IN(text, *list)
		add_pattern(arena, &patterns, *text);
	return patterns;
}

/* "**" may stand for no name at all, so the part after it applies as well. */
static void
activate(const struct patterns *patterns, uint8_t *place, size_t index)
{
	do
		place[index] = 1;
	while (patterns->items[index++].any_depth);
}

pattern_place
patterns_top(const struct patterns *patterns, struct arena *arena)
{
	uint8_t *place = patterns->count ? arena_alloc(arena, patterns->count) : NULL;

	for (size_t i = 0; i < patterns->count; i++)
		if (patterns->items[i].first)
			activate(patterns, place, i);
	return place;
}

static bool
fits(const struct pattern_part *part, const char *name, bool any_case)
{
	if (!part->is_literal)
		return fnmatch(part->text, name, any_case ? FNM_CASEFOLD : 0) == 0;
	return any_case ? strcasecmp(part->text, name) == 0 : same(part->text, name);
}

static pattern_place
keep_place(const struct patterns *patterns, struct arena *arena, const uint8_t *inside,
	   pattern_place outside)
{
	if (!inside || !memchr(inside, 1, patterns->count))
		return NULL;
	if (memcmp(inside, outside, patterns->count) == 0)
		return outside;
	return memcpy(arena_alloc(arena, patterns->count), inside, patterns->count);
}

struct pattern_match
patterns_match(const struct patterns *patterns, struct arena *arena, pattern_place place,
	       const char *name, bool is_directory)
{
	AUTO_FREE uint8_t *inside = place && is_directory ? must(calloc(patterns->count, 1)) : NULL;
	struct pattern_match match = { 0 };

	for (size_t i = 0; place && i < patterns->count; i++) {
		const struct pattern_part *part = &patterns->items[i];

		if (!place[i] || (!inside && (!part->last || part->directory_only)))
			continue;
		if (part->any_depth) {
			activate(patterns, inside, i);
		} else if (!fits(part, name, patterns->flags & PATTERN_ANY_CASE)) {
			continue;
		} else if (part->last) {
			match.matched = !part->negated;
			match.excepted = part->negated;
		} else {
			activate(patterns, inside, i + 1);
			while (!part->last)
				part++;
			match.leads_on |= !part->negated;
		}
	}
	match.inside = keep_place(patterns, arena, inside, place);
	return match;
}

pattern_place
pattern_inside_sparing_git(const struct pattern_match *match, const char *name)
{
	return same(name, ".git") && !match->leads_on ? NULL : match->inside;
}

/* The last pattern wins. So none counts that comes before a negated one which fits every name. */
bool
patterns_may_match(const struct patterns *patterns, pattern_place place)
{
	const struct pattern_part *last = NULL;

	for (size_t i = place ? patterns->count : 0; i-- > 0;) {
		const struct pattern_part *part = &patterns->items[i];

		if (part->last || !last)
			last = part;
		if (place[i] && !last->negated)
			return true;
		if (place[i] && part->any_depth && part + 1 == last && same(last->text, "*") &&
		    !last->directory_only)
			return false;
	}
	return false;
}

bool
patterns_match_path(const struct patterns *patterns, const char *path, bool is_directory)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct pattern_match match = { .inside = patterns_top(patterns, &arena) };
	char *rest = arena_copy(&arena, path);

	for (const char *name; !match.matched && (name = strsep(&rest, "/"));)
		match = patterns_match(patterns, &arena, match.inside, name, rest || is_directory);
	return match.matched;
}
