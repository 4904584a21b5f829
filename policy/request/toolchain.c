/* The level's toolchains: which of their paths this host has, and the PATH that finds them. */
#include <fnmatch.h>
#include <libgen.h>
#include <unistd.h>

#include "base/error.h"
#include "base/listing.h"
#include "base/path.h"
#include "policy/credentials.h"
#include "policy/request/decision.h"

/* Where tools keep tokens and passwords, below a toolchain's directory. * is any one name. */
static const char *const credentials[] = {
	"credentials",      "credentials.toml",  "settings.xml",     "settings-security.xml",
	".npmrc",           ".pypirc",           ".netrc",           ".condarc",
	".git-credentials", "gradle.properties", "pip.conf",         "versions/*/pip.conf",
	"etc/npmrc",        "*/etc/npmrc",       "node/*/etc/npmrc", "*/installation/etc/npmrc",
};

/* Tools' own directories. The list above covers what they hold, so they can be shown. */
#define COVERED "*/.@(cargo|m2|gradle|gem|bun)"

static bool
is_credentials_file(const char *path)
{
	FOR_EACH(name, credentials)
		if (same(strrchr(path, '/') + 1, *name))
			return true;
	return false;
}

/* A variable or a symlink may lead anywhere, but never to a home, or to where keys are kept. */
static bool
may_show(struct decision *decision, const struct location *place)
{
	if (place->status < 0 || is_credentials_file(place->named) ||
	    is_credentials_file(place->real))
		return false;
	if (credentials_by_name(place->real) && fnmatch(COVERED, place->real, FNM_EXTMATCH) != 0)
		return false;
	if (starts_with(place->real, "/usr/") || starts_with(place->real, "/etc/"))
		return !decision->level->image;
	return workdir_is_fit(decision, place->real);
}

int
toolchains_find(struct decision *decision)
{
	struct arena *arena = &decision->arena;

	if (decision->plan->rung == 0)
		return 0;
	FOR_EACH_IN(name, decision->level->toolchains) {
		const struct policy_toolchain *toolchain;

		TRY(policy_find_toolchain(decision->policy, *name, &toolchain));
		*ARENA_APPEND(arena, decision->toolchains) = *toolchain;
		FOR_EACH_IN(path, toolchain->read) {
			struct location place;

			if (**path != '/') /* its variable is not set */
				continue;
			place = location_find(arena, *path);
			if (may_show(decision, &place))
				*ARENA_APPEND(arena, decision->tools) = place;
		}
	}
	return 0;
}

bool
toolchains_lack(struct decision *decision, const struct policy_toolchain *toolchain,
		const char *path)
{
	FOR_EACH_IN(tool, decision->tools)
		if (same(tool->named, path))
			return false;
	return strings_contain(&toolchain->read, path);
}

/* An agent's --ro may repeat what a toolchain shows, and must uncover nothing. */
static bool
is_only_in_toolchain(const struct decision *decision, const char *path)
{
	unsigned roles = decision->request->agent ? BIND_BY_MAP : ~0U;
	const struct bind *bind = binds_find(decision, path, roles);

	return bind && (bind->roles & roles) == BIND_TOOLCHAIN;
}

/* Whoever shows the file in another way, such as a person's --ro, means to. */
static void
hide_file(struct decision *decision, const char *path)
{
	struct location file = location_find(&decision->arena, path);

	if (file.status == 0 && is_only_in_toolchain(decision, file.real))
		plan_add_mount(decision->plan,
			       (struct plan_mount){ PLAN_HIDE, .target = file.real });
}

static void
hide_matches(struct decision *decision, const char *top, const char *pattern)
{
	struct arena *arena = &decision->arena;
	const char *star = strchrnul(pattern, '*');
	const char *path = arena_printf(arena, "%s/%.*s", top, (int)(star - pattern), pattern);
	AUTO_LISTING DIR *directory = *star ? opendir(path) : NULL;

	if (!*star)
		hide_file(decision, path);
	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (entry->d_name[0] != '.' && entry->d_type != DT_REG && entry->d_type != DT_LNK)
			hide_file(decision,
				  arena_printf(arena, "%s%s%s", path, entry->d_name, star + 1));
}

void
toolchains_hide_credentials(struct decision *decision)
{
	FOR_EACH_IN(bind, decision->binds) {
		bool repeated = bind > decision->binds.items &&
				same(bind[-1].location.real, bind->location.real);

		if ((bind->roles & BIND_TOOLCHAIN) && !repeated)
			FOR_EACH(pattern, credentials)
				hide_matches(decision, bind->location.real, *pattern);
	}
}

static bool
lies_under(struct arena *arena, const char *path, const struct strings *directories)
{
	FOR_EACH_IN(directory, *directories)
		if (path_is_within(path, location_find(arena, *directory).real))
			return true;
	return false;
}

static bool
is_shown(struct decision *decision, const char *real)
{
	if (starts_with(real, "/usr/"))
		return !decision->level->image;
	FOR_EACH_IN(tool, decision->tools)
		if (path_is_within(real, tool->real))
			return true;
	FOR_EACH_IN(grant, decision->grants)
		if (lies_under(&decision->arena, real, &grant->read))
			return true;
	return lies_under(&decision->arena, real, &decision->request->read_only) ||
	       (decision->plan->workdir && path_is_within(real, decision->plan->workdir));
}

/* As ~/.local/bin holds uv, which is shown without its neighbours. */
static bool
holds_shown_file(struct decision *decision, const char *directory)
{
	struct arena *arena = &decision->arena;

	directory = path_normalize(arena, "/", directory);
	FOR_EACH_IN(tool, decision->tools)
		if (same(dirname(arena_copy(arena, tool->named)), directory) &&
		    location_find_directory(arena, tool->real).status == -ENOTDIR)
			return true;
	return false;
}

static struct strings
split_path(struct arena *arena, const struct strings *environment)
{
	const char *path =
		command_get_variable(&(struct command_plan){ .environment = *environment }, "PATH");
	char *rest = arena_copy(arena, path ?: "");
	struct strings directories = { 0 };

	for (const char *entry; (entry = strsep(&rest, ":"));)
		if (*entry == '/')
			strings_add(arena, &directories, entry);
	return directories;
}

/* Both the program and its entry of PATH must come along, since the one may be a link. */
static bool
is_lost(struct decision *decision, const char *program, const struct strings *callers)
{
	FOR_EACH_IN(directory, *callers) {
		const char *path = arena_printf(&decision->arena, "%s/%s", *directory, program);

		if (access(path, X_OK) == 0)
			return !strings_contain(&decision->path, *directory) ||
			       !is_shown(decision, location_find(&decision->arena, path).real);
	}
	return false;
}

static void
warn_of_loss(struct sandbox_plan *plan, const char *toolchain, const char *program)
{
	*ARENA_APPEND(&plan->arena, plan->origin.warnings) = arena_printf(
		&plan->arena,
		"the %s on your PATH is not shown in the sandbox, so the command gets another or "
		"none. %s the directory in which it is installed in the `read` of [toolchain %s] "
		"in the policy; `extends = %s` there keeps a preset's paths.",
		program, plan->origin.agent ? "Ask a human to name" : "Give --ro, or name",
		toolchain, toolchain);
}

/*
 * Debian's launcher of Chromium stops unless this directory has a file. Chromium's own sandbox
 * needs user namespaces, which a command cannot make.
 */
void
toolchains_add_files(struct decision *decision)
{
	if (decision->toolchains.count == 0 || decision->plan->image ||
	    access("/etc/chromium.d", F_OK) < 0)
		return;
	plan_add_mount(
		decision->plan,
		(struct plan_mount){ PLAN_FILE, .mode = 0644,
				     .source = "CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n",
				     .target = "/etc/chromium.d/osabox" });
}

/* The caller's order is kept, the system's directories included, so the same program wins. */
void
toolchains_set_path(struct decision *decision)
{
	struct arena *arena = &decision->arena;
	struct strings usual, callers, *kept = &decision->path;

	if (decision->toolchains.count == 0)
		return;
	usual = split_path(arena, &decision->command->environment);
	callers = split_path(arena, &decision->request->caller_environment);
	FOR_EACH_IN(entry, callers)
		if (!strings_contain(kept, *entry) &&
		    (strings_contain(&usual, *entry) || holds_shown_file(decision, *entry) ||
		     is_shown(decision, location_find(arena, *entry).real)))
			strings_add(arena, kept, *entry);
	FOR_EACH_IN(entry, usual)
		if (!strings_contain(kept, *entry))
			strings_add(arena, kept, *entry);
	command_set_variable(decision->command, "PATH", strings_join(arena, kept, ":"));
	FOR_EACH_IN(toolchain, decision->toolchains)
		FOR_EACH_IN(program, toolchain->programs)
			if (!decision->level->image && is_lost(decision, *program, &callers))
				warn_of_loss(decision->plan, toolchain->name, *program);
}
