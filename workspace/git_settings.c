#include "workspace/git_settings.h"

#include <ctype.h>

enum value_kind {
	ANY_VALUE,
	ADDRESS, /* of a repository */
	METHOD,  /* which must not be "!command" */
};

/* `keys` has a space on each side of each, or is NULL for all. */
static const struct harmless {
	const char *section, *keys;
	enum value_kind kind;
} harmless[] = {
	/* workspace/role.c finds out where `worktree` leads. */
	{ "core",
	  " repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode "
	  "symlinks autocrlf eol safecrlf quotepath sparsecheckout sparsecheckoutcone "
	  "untrackedcache abbrev compression worktree ",
	  ANY_VALUE },
	{ "extensions", " objectformat refstorage worktreeconfig relativeworktrees ", ANY_VALUE },
	{ "user", NULL, ANY_VALUE },
	{ "author", NULL, ANY_VALUE },
	{ "committer", NULL, ANY_VALUE },
	{ "color", NULL, ANY_VALUE },
	{ "advice", NULL, ANY_VALUE },
	{ "remote", " url pushurl pushdefault ", ADDRESS },
	{ "remote", " fetch push tagopt prune mirror promisor partialclonefilter gh-resolved ",
	  ANY_VALUE },
	{ "branch", " remote pushremote ", ADDRESS },
	{ "branch", " merge rebase description autosetupmerge autosetuprebase vscode-merge-base ",
	  ANY_VALUE },
	{ "submodule", " url ", ADDRESS },
	{ "submodule", " update ", METHOD },
	{ "submodule", " active branch ignore shallow ", ANY_VALUE },
	{ "init", " defaultbranch ", ANY_VALUE },
	{ "pull", " rebase ff ", ANY_VALUE },
	{ "push", " default autosetupremote followtags ", ANY_VALUE },
	{ "fetch", " prune ", ANY_VALUE },
	{ "merge", " ff conflictstyle ", ANY_VALUE },
	{ "rebase", " autosquash autostash ", ANY_VALUE },
	{ "commit", " gpgsign ", ANY_VALUE },
	{ "tag", " gpgsign ", ANY_VALUE },
	{ "gc", " auto ", ANY_VALUE },
	{ "index", " sparse ", ANY_VALUE },
	{ "lfs", " repositoryformatversion ", ANY_VALUE },
};

/* For NAME::... and for an unknown NAME://..., git runs the program git-remote-NAME. */
static bool
is_plain_address(const char *address)
{
	static const char *const schemes[] = { "https://", "http://", "ssh://", "git://",
					       "file://" };
	const char *rest = address;

	FOR_EACH(scheme, schemes)
		if (starts_with(address, *scheme))
			return address[strlen(*scheme)] != '-';
	while (isalnum((unsigned char)*rest) || (*rest && strchr("+-.", *rest)))
		rest++;
	return *address != '-' && !starts_with(rest, "::") && !starts_with(rest, "://");
}

static bool
lists_key(const char *keys, const char *key)
{
	for (const char *at = keys; (at = strstr(at, key)); at++)
		if (at[-1] == ' ' && at[strlen(key)] == ' ')
			return true;
	return false;
}

/* Git passes the name of a remote or a branch to its own programs, as an argument. */
static bool
is_harmless(const struct git_setting *setting)
{
	FOR_EACH(row, harmless) {
		if (!same(row->section, setting->section) ||
		    (row->keys && !lists_key(row->keys, setting->key)))
			continue;
		if (*setting->subsection == '-')
			return false;
		if (row->kind == ADDRESS)
			return is_plain_address(setting->value);
		return row->kind != METHOD || *setting->value != '!';
	}
	return false;
}

struct sorted {
	struct git_settings harmless, others;
};

static int
sort_settings(struct arena *arena, struct git_version version, struct sorted *sorted)
{
	struct git_settings all = { 0 };
	int status = git_config_parse(arena, version.text, &all);

	FOR_EACH_IN(setting, all) {
		bool leads_out = version.is_outward && git_setting_is(setting, "core", "worktree");
		struct git_settings *list =
			is_harmless(setting) && !leads_out ? &sorted->harmless : &sorted->others;

		*ARENA_APPEND(arena, *list) = *setting;
	}
	return status;
}

static bool
same_heading(const struct git_setting *a, const struct git_setting *b)
{
	return same(a->section, b->section) && same(a->subsection, b->subsection);
}

/* The order counts, since a later setting overrides an earlier one. */
static bool
same_settings(const struct git_settings *a, const struct git_settings *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (!same_heading(&a->items[i], &b->items[i]) ||
		    !same(a->items[i].key, b->items[i].key) ||
		    !same(a->items[i].value, b->items[i].value))
			return false;
	return true;
}

static int
write_quoted(struct buffer *out, const char *text)
{
	int status = buffer_add(out, "\"", 1);

	for (; *text; text++) {
		if (strchr("\"\\\n", *text))
			status |= buffer_add(out, "\\", 1);
		status |= buffer_add(out, *text == '\n' ? "n" : text, 1);
	}
	return status | buffer_add(out, "\"", 1);
}

/* Returns nonzero if they do not fit. */
static int
write_settings(struct buffer *out, const struct git_settings *settings)
{
	int status = 0;

	FOR_EACH_IN(setting, *settings) {
		if (setting == settings->items || !same_heading(setting - 1, setting)) {
			status |= buffer_printf(out, "[%s", setting->section);
			if (*setting->subsection) {
				status |= buffer_add(out, " ", 1);
				status |= write_quoted(out, setting->subsection);
			}
			status |= buffer_add(out, "]\n", 2);
		}
		status |= buffer_printf(out, "\t%s = ", setting->key);
		status |= strpbrk(setting->value, "\"\\\n\r\t #;")
				  ? write_quoted(out, setting->value)
				  : buffer_printf(out, "%s", setting->value);
		status |= buffer_add(out, "\n", 1);
	}
	return status;
}

enum git_verdict
git_settings_judge(struct git_version old, struct git_version new, struct buffer *mixed)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct sorted was = { 0 }, is = { 0 };

	if (sort_settings(&arena, new, &is) < 0)
		return GIT_KEEP_OLD;
	sort_settings(&arena, old, &was);
	if (same_settings(&was.others, &is.others))
		return GIT_KEEP_NEW;
	if (same_settings(&was.harmless, &is.harmless) || write_settings(mixed, &was.others) ||
	    write_settings(mixed, &is.harmless))
		return GIT_KEEP_OLD;
	return GIT_KEEP_MIXED;
}
