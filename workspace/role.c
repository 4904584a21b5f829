#include "workspace/role.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "workspace/git_config.h"

#define PART(part) (1U << (part))

/* Names are compared in any case, since some file systems do so. */
static bool
is_named(const char *name, const char *wanted)
{
	return strcasecmp(name, wanted) == 0;
}

struct verdict
roles_begin(struct roles *roles, const struct rules *rules, const char *workdir,
	    const struct strings *links)
{
	struct arena *arena = &roles->arena;
	struct strings hold = strings_copy(arena, &rules->hold);

	FOR_EACH_IN(link, *links)
		strings_add(arena, &hold, *link);
	roles->rules = rules;
	roles->workdir = workdir;
	roles->skip = patterns_compile(arena, &rules->skip, 0);
	roles->hold = patterns_compile(arena, &hold, PATTERN_ANY_CASE);
	return (struct verdict){ .skipped = !rules->snapshot,
				 .skip = patterns_top(&roles->skip, arena),
				 .hold = patterns_top(&roles->hold, arena) };
}

/* Git knows its directories by what is in them. A common directory needs no HEAD of its own. */
void
roles_enter(const struct roles *roles, struct tree *tree, const char *name,
	    struct verdict *directory)
{
	if (roles->rules->git && (is_named(name, ".git") ||
				  (tree_has(tree, "HEAD") &&
				   (tree_has(tree, "objects") || tree_has(tree, "commondir"))) ||
				  (tree_has(tree, "objects") && tree_has(tree, "worktrees"))))
		directory->git |= PART(GIT_PART_TOP);
}

/* NULL if it cannot be read, is too long, or is not text. */
static char *
read_text(struct arena *arena, const struct tree *tree, const char *name)
{
	AUTO_BUFFER struct buffer text = { .limit = GIT_CONFIG_BYTES_MAX };
	struct stat status;
	AUTO_CLOSE int fd = tree_open_file(tree, name, &status);

	if (fd < 0 || buffer_read_all(&text, fd) < 0 ||
	    strlen(buffer_bytes(&text)) != buffer_length(&text))
		return NULL;
	return arena_copy(arena, buffer_bytes(&text));
}

/* `path` is from the current directory. */
static const char *
whole_path(const struct roles *roles, struct arena *arena, const struct tree *tree,
	   const char *path)
{
	return *path == '/'
		       ? path
		       : arena_printf(arena, "%s/%s", roles->workdir, tree_path(tree, arena, path));
}

/*
 * Whether `path`, from the current directory, leads with no symlink to a place that is checked.
 * It may not exist yet: this is asked again at each look.
 */
static bool
stays_inside(const struct roles *roles, struct arena *arena, const struct tree *tree,
	     const char *path)
{
	const char *whole = whole_path(roles, arena, tree, path);
	const char *normal = path_normalize(arena, "/", whole);
	const char *common = roles->rules->git_common;
	AUTO_CLOSE int fd = -1;

	if (!path_is_within(normal, roles->workdir) && !(common && path_is_within(normal, common)))
		return false;
	fd = fd_open(AT_FDCWD, whole, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	return fd >= 0 || fd == -ENOENT;
}

static char *
without_line_end(char *text)
{
	for (size_t length = strlen(text); length > 0 && strchr("\r\n", text[length - 1]);)
		text[--length] = '\0';
	return text;
}

/* Each of these says whether the file, which holds `text`, keeps git where it is checked. */
typedef bool check_fn(const struct roles *roles, struct arena *arena, const struct tree *tree,
		      char *text);

static bool
check_git_file(const struct roles *roles, struct arena *arena, const struct tree *tree, char *text)
{
	static const char prefix[] = "gitdir: ";

	return !starts_with(text, prefix) ||
	       stays_inside(roles, arena, tree, without_line_end(text + strlen(prefix)));
}

/* Only as `git worktree add` writes it, so that it leads to what roles_enter() knows. */
static bool
check_commondir(UNUSED const struct roles *roles, struct arena *arena, const struct tree *tree,
		char *text)
{
	char *path = arena_printf(arena, "/%s", tree_path(tree, arena, ""));

	if (tree->depth < 2 || !same(without_line_end(text), "../.."))
		return false;
	*strrchr(path, '/') = '\0';
	*strrchr(path, '/') = '\0';
	return same(strrchr(path, '/'), "/worktrees");
}

/* With its work tree in a git directory, git would check files out as hooks. */
static bool
is_in_git_directory(const struct roles *roles, struct arena *arena, const struct tree *tree,
		    const char *path)
{
	const char *own = path_normalize(arena, "/", whole_path(roles, arena, tree, "."));
	const char *normal = path_normalize(arena, own, path);

	return path_is_within(normal, own) ||
	       strcasestr(arena_printf(arena, "%s/", normal), "/.git/");
}

static bool
check_settings(const struct roles *roles, struct arena *arena, const struct tree *tree, char *text)
{
	struct git_settings settings = { 0 };

	git_config_parse(arena, text, &settings);
	FOR_EACH_IN(setting, settings)
		if (git_setting_is(setting, "core", "worktree") &&
		    (!stays_inside(roles, arena, tree, setting->value) ||
		     is_in_git_directory(roles, arena, tree, setting->value)))
			return false;
	return true;
}

static const struct git_file {
	const char *name;
	enum git_part in;            /* GIT_PART_NONE for anywhere */
	enum file_role role, failed; /* by the outcome of its check */
	check_fn *check;
} git_files[] = {
	{ ".git", GIT_PART_NONE, ROLE_POINTER, ROLE_HELD, check_git_file },
	{ "commondir", GIT_PART_TOP, ROLE_POINTER, ROLE_HELD, check_commondir },
	{ "config", GIT_PART_TOP, ROLE_SETTINGS, ROLE_OUTWARD_SETTINGS, check_settings },
	{ "config.worktree", GIT_PART_TOP, ROLE_SETTINGS, ROLE_OUTWARD_SETTINGS, check_settings },
	{ "attributes", GIT_PART_INFO, ROLE_HELD, ROLE_HELD, NULL },
};

static enum file_role
judge_git_file(const struct roles *roles, const struct tree *tree, unsigned in, const char *name)
{
	FOR_EACH(file, git_files) {
		AUTO_ARENA struct arena arena = { 0 };
		char *text;

		if ((file->in != GIT_PART_NONE && !(in & PART(file->in))) ||
		    !is_named(name, file->name))
			continue;
		text = file->check ? read_text(&arena, tree, name) : NULL;
		if (!text)
			return ROLE_HELD;
		return file->check(roles, &arena, tree, text) ? file->role : file->failed;
	}
	return ROLE_NONE;
}

static void
judge_for_git(const struct roles *roles, const struct tree *tree, unsigned in, const char *name,
	      mode_t type, struct verdict *verdict)
{
	if ((in & PART(GIT_PART_TOP)) && is_named(name, "hooks"))
		verdict->git = PART(GIT_PART_HOOKS);
	if ((in & PART(GIT_PART_TOP)) && is_named(name, "info"))
		verdict->git = PART(GIT_PART_INFO);
	if ((verdict->git && S_ISLNK(type)) ||
	    ((in & PART(GIT_PART_HOOKS)) && fnmatch("*.sample", name, 0) != 0))
		verdict->role = ROLE_HELD;
	else if (!S_ISDIR(type))
		verdict->role = judge_git_file(roles, tree, in, name);
}

/* To a program that runs later, a symlink is as good as a directory. */
struct verdict
roles_judge(struct roles *roles, const struct tree *tree, const struct verdict *directory,
	    const char *name, mode_t type)
{
	struct verdict verdict = { .skipped = directory->skipped };
	struct pattern_match match;

	if (!verdict.skipped) {
		match = patterns_match(&roles->skip, &roles->arena, directory->skip, name,
				       S_ISDIR(type));
		verdict.skipped = match.matched || S_ISCHR(type) || S_ISBLK(type);
		verdict.skip = pattern_inside_sparing_git(&match, name);
	}
	match = patterns_match(&roles->hold, &roles->arena, directory->hold, name,
			       S_ISDIR(type) || S_ISLNK(type));
	verdict.hold = match.inside;
	if (directory->role == ROLE_HELD || match.matched || (match.leads_on && S_ISLNK(type)))
		verdict.role = ROLE_HELD;
	else if (roles->rules->git)
		judge_for_git(roles, tree, directory->git, name, type, &verdict);
	return verdict;
}
