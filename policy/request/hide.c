/* The `hide` key. A mount covers each path that matches when the sandbox is built. */
#include <limits.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/request/decision.h"
#include "workspace/pattern.h"
#include "workspace/tree.h"

#define NEEDS (S_IRUSR | S_IXUSR) /* to search a directory */
#define HIDDEN_MAX 512

/* A directory to walk: the work directory, or where a symlink in a pattern's path leads. */
struct top {
	const char *path;
	pattern_place place;
	const char *link; /* or NULL */
};

struct place {
	pattern_place patterns;
	const char *closed; /* this directory or one above, if it had to be opened; or NULL */
};

struct search {
	struct arena *arena;
	const struct sandbox_plan *plan;
	struct patterns patterns;
	struct {
		struct top *items;
		size_t count;
	} tops;
	struct top top; /* of `tree` */
	struct tree tree;
	struct {
		struct place *items;
		size_t count;
	} places; /* by depth */
	struct locations matches;
};

static const char *
full_path(struct search *search, const char *name)
{
	return arena_printf(search->arena, "%s/%s", search->top.path,
			    tree_path(&search->tree, search->arena, name));
}

/* What lies in a closed directory can be neither covered nor watched. */
static int
refuse_closed(const char *path, int code)
{
	return error_set(
		code, "cannot look for the paths to hide at %s: %m.%s", path,
		code == -EACCES ? " Open it and the directories above it with `chmod u+rX`." : "");
}

static int
add_match(struct search *search, const char *name)
{
	const char *path = full_path(search, name);
	const char *closed = search->places.items[search->tree.depth].closed;

	if (closed)
		return refuse_closed(closed, -EACCES);
	if (strlen(path) >= PATH_MAX)
		return error_set(-ENAMETOOLONG,
				 "cannot hide %.200s...: its path is too long. Move or remove it.",
				 path);
	if (search->matches.count == HIDDEN_MAX)
		return error_set(-E2BIG,
				 "`hide` matches more than %d paths, such as %s. Remove some, or "
				 "hide the directory that holds them.",
				 HIDDEN_MAX, path);
	*ARENA_APPEND(search->arena, search->matches) = location_find(search->arena, path);
	return 0;
}

/* The command can neither enter such a directory nor change its mode. */
static bool
is_anothers_and_closed(int parent, const char *name)
{
	struct stat status;

	return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       status.st_uid != geteuid() && faccessat(parent, name, X_OK, AT_EACCESS) < 0;
}

static bool
is_behind_anothers(struct arena *arena, const char *path)
{
	for (; !same(path, "/"); path = path_normalize(arena, path, ".."))
		if (is_anothers_and_closed(AT_FDCWD, path))
			return true;
	return false;
}

static void
note_place(struct search *search, pattern_place patterns)
{
	size_t depth = search->tree.depth;
	const struct stat *status = tree_status(&search->tree);
	const char *closed = depth > 0 ? search->places.items[depth - 1].closed : NULL;

	if (!closed && geteuid() != 0 && status->st_uid == geteuid() && (~status->st_mode & NEEDS))
		closed = full_path(search, "");
	if (depth == search->places.count)
		(void)ARENA_APPEND(search->arena, search->places);
	search->places.items[depth] = (struct place){ patterns, closed };
}

static int
enter(struct search *search, const char *name, pattern_place inside)
{
	int status = tree_enter(&search->tree, name);

	if (status == -ENOENT ||
	    (status == -EACCES && is_anothers_and_closed(tree_fd(&search->tree), name)))
		return 0;
	if (status < 0)
		return refuse_closed(full_path(search, name), status);
	note_place(search, inside);
	return 0;
}

static bool
is_shown(const struct sandbox_plan *plan, const char *path)
{
	FOR_EACH_IN(step, plan->mounts)
		if ((step->flags & PLAN_RESOLVED) && path_is_within(path, step->source))
			return true;
	return path_is_within(path, plan->workdir);
}

/* Unlike in git, conf/key also matches where conf is a symlink. */
static int
follow_later(struct search *search, const char *name, pattern_place inside)
{
	struct location link = location_find(search->arena, full_path(search, name));

	if (!is_shown(search->plan, link.real))
		return 0;
	if (link.status < 0)
		return link.status == -EACCES && !is_behind_anothers(search->arena, link.real)
			       ? refuse_closed(link.real, link.status)
			       : 0;
	FOR_EACH_IN(top, search->tops)
		if (same(top->path, link.real) &&
		    memcmp(top->place, inside, search->patterns.count) == 0)
			return 0;
	if (search->tops.count > HIDDEN_MAX)
		return error_set(
			-E2BIG,
			"`hide` leads through more than %d symlinks, such as %s. Remove some.",
			HIDDEN_MAX, link.named);
	*ARENA_APPEND(search->arena, search->tops) = (struct top){ link.real, inside, link.named };
	return 0;
}

/* A symlink into a closed directory could lead to a file or to a directory, so both are tried. */
static struct pattern_match
match_entry(struct search *search, const struct dirent64 *entry)
{
	pattern_place place = search->places.items[search->tree.depth].patterns;
	struct stat target = { .st_mode = DTTOIF(entry->d_type) };
	bool is_closed = entry->d_type == DT_LNK &&
			 fstatat(tree_fd(&search->tree), entry->d_name, &target, 0) < 0 &&
			 errno == EACCES;
	struct pattern_match match = patterns_match(&search->patterns, search->arena, place,
						    entry->d_name, S_ISDIR(target.st_mode));

	if (is_closed && !match.matched)
		return patterns_match(&search->patterns, search->arena, place, entry->d_name, true);
	return match;
}

static int
visit(struct search *search, const struct dirent64 *entry)
{
	bool is_link = entry->d_type == DT_LNK;
	struct pattern_match match = match_entry(search, entry);
	pattern_place inside = pattern_inside_sparing_git(&match, entry->d_name);

	if (match.matched)
		return add_match(search, entry->d_name);
	if (is_link && match.leads_on)
		return follow_later(search, entry->d_name, match.inside);
	if (is_link || !patterns_may_match(&search->patterns, inside))
		return 0;
	return enter(search, entry->d_name, inside);
}

/* A closed directory is opened for a moment. Refusing the run would let no command reopen it. */
static int
walk(struct search *search)
{
	AUTO_CLOSE int top = fd_open(AT_FDCWD, search->top.path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	int status = top < 0 ? top : tree_open(&search->tree, top, NEEDS);
	const struct dirent64 *entry;

	if (status < 0)
		return refuse_closed(search->top.path, status);
	note_place(search, search->top.place);
	while ((status = tree_next(&search->tree, &entry)) == 0) {
		if (entry)
			TRY(visit(search, entry));
		else if (search->tree.depth == 0)
			return 0;
		else if ((status = tree_leave(&search->tree)) < 0)
			break;
	}
	return refuse_closed(full_path(search, ""), status);
}

static int
find_matches(struct arena *arena, const struct sandbox_plan *plan, struct locations *matches,
	     struct strings *followed)
{
	struct search search = { .arena = arena,
				 .plan = plan,
				 .patterns = patterns_compile(arena, &plan->workspace.hide, 0) };
	int status = 0;

	if (plan->workspace.hide.count == 0)
		return 0;
	*ARENA_APPEND(arena, search.tops) =
		(struct top){ .path = plan->workdir,
			      .place = patterns_top(&search.patterns, arena) };
	for (size_t i = 0; status == 0 && i < search.tops.count; i++) {
		search.top = search.tops.items[i];
		if (search.top.link)
			strings_add(arena, followed, search.top.link);
		status = walk(&search);
		tree_close(&search.tree);
	}
	*matches = search.matches;
	return status;
}

static bool
is_hidden(const struct sandbox_plan *plan, const char *target)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->kind == PLAN_HIDE && path_is_within(target, step->target))
			return true;
	return false;
}

/*
 * Where the command could reach what the match leads to. A symlink may lead anywhere, and the
 * system's directories, or one that holds the work directory, are not hidden for it.
 */
static struct strings
find_exposed(struct arena *arena, const struct sandbox_plan *plan, const struct location *match)
{
	struct strings targets = { 0 };

	if ((match->status < 0 && match->status != -EACCES) ||
	    path_is_within(plan->workdir, match->real))
		return targets;
	if (plan->rung == 0)
		strings_add(arena, &targets, match->real);
	FOR_EACH_IN(step, plan->mounts) {
		const char *target;

		if (!(step->flags & PLAN_RESOLVED) || !path_is_within(match->real, step->source))
			continue;
		target = arena_printf(arena, "%s%s", step->target,
				      match->real + strlen(step->source));
		if (!is_hidden(plan, target))
			strings_add(arena, &targets, target);
	}
	return targets;
}

static int
compare_real_paths(const void *a, const void *b)
{
	return strcmp(((const struct location *)a)->real, ((const struct location *)b)->real);
}

static int
cover(struct decision *decision, const struct location *match)
{
	struct sandbox_plan *plan = decision->plan;
	struct strings targets = find_exposed(&decision->arena, plan, match);

	if (targets.count > 0 && match->status < 0)
		return refuse_closed(match->real, match->status);
	if (targets.count > 0 && plan->rung == 0)
		return error_set(-EPERM,
				 "level %s has no sandbox, and so cannot hide %s. Choose another "
				 "level, or take `hide` out of this one.",
				 plan->origin.level, match->named);
	FOR_EACH_IN(target, targets)
		plan_add_mount(
			plan, (struct plan_mount){ PLAN_HIDE, PLAN_UNREADABLE, .target = *target });
	return 0;
}

/* No step can reach into a hidden directory. So pins come first, and a directory before its files.
 */
int
hide_add_mounts(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	struct locations matches = { 0 };
	struct strings links = { 0 };

	TRY(find_matches(&decision->arena, plan, &matches, &links));
	if (matches.count == 0)
		return 0;
	qsort(matches.items, matches.count, sizeof(*matches.items), compare_real_paths);
	FOR_EACH_IN(match, matches)
		if (match->links.count > 0 && match->status != -ELOOP)
			strings_add(&decision->arena, &links, match->named);
	FOR_EACH_IN(link, links)
		if (plan->rung > 0)
			plan_add_mount(plan, (struct plan_mount){ PLAN_PIN, .target = *link });
	FOR_EACH_IN(match, matches)
		TRY(cover(decision, match));
	return 0;
}

int
hide_find_exposed(struct arena *arena, const struct sandbox_plan *plan, struct strings *paths)
{
	struct locations matches = { 0 };
	struct strings links = { 0 };

	TRY(find_matches(arena, plan, &matches, &links));
	FOR_EACH_IN(match, matches)
		if (find_exposed(arena, plan, match).count > 0)
			strings_add(arena, paths, match->named);
	return 0;
}
