/*
 * What a plan needs for git. Without `git`, `protect` can make a repository's hooks and settings
 * read-only. With it they are writable, and are checked when the command ends.
 */
#include "workspace/git.h"

#include "base/error.h"
#include "base/path.h"
#include "policy/request/decision.h"
#include "workspace/git_user.h"
#include "workspace/pattern.h"

/* All the names of githooks(5), for a core.hooksPath that is the work directory itself. */
static const char *const top_hooks[] = {
	"/pre-*",        "/post-*",           "/*-msg",
	"/p4-*",         "/update",           "/reference-transaction",
	"/proc-receive", "/push-to-checkout", "/sendemail-validate",
};

void
git_choose_directories(struct decision *decision)
{
	const struct request *request = decision->request;
	struct sandbox_plan *plan = decision->plan;
	struct arena *arena = &decision->arena;
	const char *top, *common;

	if (!decision->level->git || decision->workdir.status < 0)
		return;
	top = request->agent || request->workdir ? NULL : git_find_top(arena, plan->workdir);
	if (top && workdir_is_fit(decision, top) && workdir_is_allowed(decision, top)) {
		decision->workdir = location_find_directory(arena, top);
		plan->workdir = arena_copy(&plan->arena, top);
	}
	common = git_find_common(arena, plan->workdir);
	if (common && workdir_is_fit(decision, common))
		plan->workspace.git_common = arena_copy(&plan->arena, common);
}

static int
find_places(struct decision *decision, struct git_places *places)
{
	TRY(git_find_places(&decision->arena, decision->plan->workdir, decision->level->git,
			    places));
	/* One run could close a directory, so that the next would find nothing to protect. */
	FOR_EACH_IN(path, places->closed)
		if (binds_find(decision, location_find(&decision->arena, *path).real, BIND_WRITES))
			return error_set(
				-EACCES,
				"cannot protect git's hooks and settings at %s: %m. Open it "
				"and the directories above it with `chmod u+rX`.",
				*path);
	return 0;
}

/* A link on the way to a path is pinned, or it could be made to lead elsewhere. */
static void
pin_link(struct decision *decision, const char *path)
{
	if (binds_find(decision, path, BIND_WRITES))
		plan_add_mount(decision->plan, (struct plan_mount){ PLAN_PIN, .target = path });
}

static void
protect_if_writable(struct decision *decision, const char *path)
{
	if (binds_find(decision, path, BIND_WRITES) &&
	    !path_is_within(decision->plan->workdir, path))
		plan_protect(decision->plan, path);
}

static void
protect_all(struct decision *decision, const struct strings *paths)
{
	FOR_EACH_IN(path, *paths) {
		struct location place = location_find(&decision->arena, *path);

		if (place.status < 0)
			continue;
		FOR_EACH_IN(link, place.links)
			pin_link(decision, link->path);
		protect_if_writable(decision, place.real);
	}
}

/* `.git/hooks` and `.git/config` stand for every place in which this repository has those. */
static int
protect_places(struct decision *decision)
{
	bool hooks = strings_contain(&decision->level->protect, GIT_HOOKS_ENTRY);
	bool settings = strings_contain(&decision->level->protect, GIT_CONFIG_ENTRY);
	struct git_places places = { 0 };

	if (!hooks && !settings)
		return 0;
	TRY(find_places(decision, &places));
	protect_all(decision, &places.pointers);
	if (hooks)
		protect_all(decision, &places.hooks);
	if (settings)
		protect_all(decision, &places.settings);
	return 0;
}

/* Returns false if the path is not in the work directory. */
static bool
hold(struct decision *decision, const char *path)
{
	struct sandbox_plan *plan = decision->plan;
	struct strings *patterns = &plan->workspace.hold;

	if (!path_is_within(path, plan->workdir))
		return false;
	path += strlen(plan->workdir);
	if (*path)
		strings_add(&plan->arena, patterns, pattern_for_path(&decision->arena, path + 1));
	else
		FOR_EACH(pattern, top_hooks)
			strings_add(&plan->arena, patterns, *pattern);
	return true;
}

/* What no pattern can name is made read-only instead. */
static void
hold_or_protect(struct decision *decision, const struct location *place)
{
	bool mounts = decision->plan->rung > 0 && place->status == 0;

	FOR_EACH_IN(link, place->links)
		if (!hold(decision, link->path) && mounts)
			pin_link(decision, link->path);
	if (!hold(decision, place->real) && mounts)
		protect_if_writable(decision, place->real);
}

/* The check after a command finds a git directory's own files, but not where a symlink leads. */
static void
guard_unchecked(struct decision *decision, const struct strings *paths)
{
	const struct sandbox_plan *plan = decision->plan;
	const char *common = plan->workspace.git_common;

	FOR_EACH_IN(path, *paths) {
		struct location place = location_find(&decision->arena, *path);
		bool checked = path_is_within(place.real, plan->workdir) ||
			       (common && path_is_within(place.real, common));

		if (!checked || place.links.count > 0)
			hold_or_protect(decision, &place);
	}
}

int
git_guard(struct decision *decision)
{
	struct git_places places = { 0 };

	if (!decision->plan->workdir)
		return 0;
	if (!decision->level->git)
		return decision->plan->rung > 0 ? protect_places(decision) : 0;
	TRY(find_places(decision, &places));
	FOR_EACH_IN(path, places.named) {
		struct location place = location_find(&decision->arena, *path);

		hold_or_protect(decision, &place);
	}
	guard_unchecked(decision, &places.pointers);
	guard_unchecked(decision, &places.hooks);
	guard_unchecked(decision, &places.settings);
	return 0;
}

/* `git add -A` would fail at a hidden file that is not tracked, unless git ignores that. */
static struct strings
list_ignored(struct decision *decision)
{
	const struct sandbox_plan *plan = decision->plan;
	struct strings patterns = { 0 };

	FOR_EACH_IN(step, plan->mounts)
		if (plan->workdir && (step->flags & PLAN_UNREADABLE) &&
		    path_is_within(step->target, plan->workdir) &&
		    !same(step->target, plan->workdir) && !strchr(step->target, '\n'))
			strings_add(&decision->arena, &patterns,
				    pattern_for_path(&decision->arena,
						     step->target + strlen(plan->workdir) + 1));
	return patterns;
}

static void
add_file(struct sandbox_plan *plan, const char *path, const char *text)
{
	plan_add_mount(plan, (struct plan_mount){ PLAN_FILE, .mode = 0644, .source = text,
						  .target = path });
}

/* As the system's settings, so that the repository's own override them as they do outside. */
void
git_add_settings(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	struct arena *arena = &decision->arena;
	struct strings ignored;
	const char *text = egress_git_settings(decision);

	if (!decision->level->git) {
		if (*text)
			add_file(plan, PLAN_GIT_SETTINGS, text);
		return;
	}
	text = arena_printf(
		arena, "%s%s", text,
		git_user_settings(arena,
				  plan->workdir ? git_find_directory(arena, plan->workdir) : NULL));
	ignored = list_ignored(decision);
	if (ignored.count > 0) {
		text = arena_printf(arena, "%s[core]\n\texcludesFile = " PLAN_GIT_IGNORE "\n",
				    text);
		add_file(plan, PLAN_GIT_IGNORE, strings_join(arena, &ignored, "\n"));
	}
	add_file(plan, PLAN_GIT_SETTINGS, text);
}
