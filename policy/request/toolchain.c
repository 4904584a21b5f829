/* The level's toolchains: which of their paths this host has, and the variables that find them. */
#include <libgen.h>

#include "base/error.h"
#include "base/path.h"
#include "policy/request/decision.h"

/* A variable or a symlink may lead anywhere, but never to a home, to keys or to all of /etc. */
static bool
may_show(struct decision *decision, const char *path)
{
	if (starts_with(path, "/usr/") || starts_with(path, "/etc/"))
		return !decision->level->image;
	return workdir_is_fit(decision, path);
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
			if (place.status == 0 && may_show(decision, place.real))
				*ARENA_APPEND(arena, decision->tools) = place;
		}
	}
	return 0;
}

/* Whether the directory is in a toolchain or the project, or holds a program that is shown alone.
 */
static bool
has_tools(struct decision *decision, const char *directory)
{
	struct arena *arena = &decision->arena;
	struct location place = location_find(arena, directory);

	if (decision->plan->workdir && !same(decision->plan->workdir, "/tmp") &&
	    path_is_within(place.real, decision->plan->workdir))
		return true;
	FOR_EACH_IN(tool, decision->tools) {
		if (path_is_within(place.real, tool->real))
			return true;
		if (path_is_within(tool->named, directory) &&
		    same(dirname(arena_copy(arena, tool->named)), directory) &&
		    location_find_directory(arena, tool->real).status == -ENOTDIR)
			return true;
	}
	return false;
}

static struct strings
split_path(struct arena *arena, const char *path)
{
	struct strings directories = { 0 };
	char *rest = arena_copy(arena, path ?: "");

	for (const char *entry; (entry = strsep(&rest, ":"));)
		if (*entry == '/')
			strings_add(arena, &directories, entry);
	return directories;
}

/* The caller's order is kept, the system's directories included, so the same program wins. */
static void
set_path(struct decision *decision)
{
	const struct command_plan caller = { .environment = decision->request->caller_environment };
	struct arena *arena = &decision->arena;
	struct strings usual = split_path(arena, command_get_variable(decision->command, "PATH"));
	struct strings callers = split_path(arena, command_get_variable(&caller, "PATH"));
	struct strings kept = { 0 };

	FOR_EACH_IN(entry, callers)
		if (!strings_contain(&kept, *entry) &&
		    (strings_contain(&usual, *entry) || has_tools(decision, *entry)))
			strings_add(arena, &kept, *entry);
	FOR_EACH_IN(entry, usual)
		if (!strings_contain(&kept, *entry))
			strings_add(arena, &kept, *entry);
	command_set_variable(decision->command, "PATH", strings_join(arena, &kept, ":"));
}

void
toolchains_set_path(struct decision *decision)
{
	if (decision->toolchains.count > 0)
		set_path(decision);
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
