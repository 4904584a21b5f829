#include "workspace/git_user.h"

#include "base/places.h"
#include "workspace/git_config.h"
#include "workspace/pattern.h"

#define FILES_MAX 64 /* includes may form a circle */

static const struct {
	const char *section, *key;
} carried[] = {
	{ "user", "name" },          { "user", "email" },
	{ "author", "name" },        { "author", "email" },
	{ "committer", "name" },     { "committer", "email" },
	{ "init", "defaultbranch" }, { "core", "autocrlf" },
	{ "pull", "rebase" },        { "pull", "ff" },
	{ "push", "default" },       { "push", "autosetupremote" },
};

struct reading {
	struct arena *arena;
	const char *git_directory;
	const char *values[COUNT_OF(carried)];
	unsigned files;
};

struct strings
git_user_files(struct arena *arena)
{
	const char *home = place_home(arena), *chosen = getenv("GIT_CONFIG_GLOBAL");
	const char *config = getenv("XDG_CONFIG_HOME");
	struct strings files = { 0 };

	strings_add(arena, &files, "/etc/gitconfig");
	if (home)
		strings_add(arena, &files, arena_printf(arena, "%s/.config/git/config", home));
	if (config && config[0] == '/')
		strings_add(arena, &files, arena_printf(arena, "%s/git/config", config));
	if (home)
		strings_add(arena, &files, arena_printf(arena, "%s/.gitconfig", home));
	if (chosen && chosen[0] == '/')
		strings_add(arena, &files, chosen);
	return files;
}

/* Of git's conditions, only those on the git directory's path are known here. */
static bool
condition_holds(const struct reading *reading, const char *file, const char *condition)
{
	struct arena *arena = reading->arena;
	bool any_case = starts_with(condition, "gitdir/i:");
	const char *pattern = strchrnul(condition, ':') + 1, *last;
	char *path = arena_copy(arena, reading->git_directory + 1);
	struct strings list = { 0 };
	struct patterns patterns;

	if ((!any_case && !starts_with(condition, "gitdir:")) || !*pattern)
		return false;
	if (starts_with(pattern, "./"))
		pattern = git_config_path(arena, file, pattern + 2);
	else if (starts_with(pattern, "~/"))
		pattern = git_config_path(arena, file, pattern);
	else if (pattern[0] != '/')
		pattern = arena_printf(arena, "**/%s", pattern);
	last = strrchr(pattern, '/');
	strings_add(arena, &list, arena_printf(arena, "%s%s", pattern, last[1] ? "" : "**"));
	patterns = patterns_compile(arena, &list, any_case ? PATTERN_ANY_CASE : 0);
	if (!patterns_match_path(&patterns, path, true))
		return false;
	if (same(last, "/") || same(last, "/**") || !strchr(path, '/'))
		return true;
	/* Unlike in .gitignore, a pattern that fits a directory above does not count. */
	*strrchr(path, '/') = '\0';
	return !patterns_match_path(&patterns, path, true);
}

/* NOLINTBEGIN(misc-no-recursion): FILES_MAX times at most */
static void
read_file(struct reading *reading, const char *file)
{
	struct git_settings settings = { 0 };
	char *text;

	if (++reading->files > FILES_MAX || git_config_read(reading->arena, file, &text) < 0)
		return;
	git_config_parse(reading->arena, text, &settings);
	FOR_EACH_IN(each, settings) {
		if (git_setting_is(each, "include", "path") ||
		    (git_setting_is(each, "includeif", "path") &&
		     condition_holds(reading, file, each->subsection)))
			read_file(reading, git_config_path(reading->arena, file, each->value));
		FOR_EACH(name, carried)
			if (git_setting_is(each, name->section, name->key) && !*each->subsection)
				reading->values[name - carried] = each->value;
	}
}
/* NOLINTEND(misc-no-recursion) */

static const char *
escape(struct arena *arena, const char *value)
{
	char *escaped = arena_alloc(arena, 2 * strlen(value) + 1), *end = escaped;

	for (; *value; value++) {
		if (strchr("\"\\\n", *value))
			*end++ = '\\';
		*end++ = (char)(*value == '\n' ? 'n' : *value);
	}
	return escaped;
}

const char *
git_user_settings(struct arena *arena, const char *git_directory)
{
	struct reading reading = { .arena = arena, .git_directory = git_directory };
	struct strings files = git_user_files(arena);
	const char *text = "";

	FOR_EACH_IN(file, files)
		read_file(&reading, *file);
	FOR_EACH(name, carried)
		if (reading.values[name - carried])
			text = arena_printf(arena, "%s[%s]\n\t%s = \"%s\"\n", text, name->section,
					    name->key,
					    escape(arena, reading.values[name - carried]));
	return text;
}
