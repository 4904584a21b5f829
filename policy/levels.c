#include "policy/levels.h"

#include "base/error.h"

static bool
same_or_both_absent(const char *a, const char *b)
{
	return a && b ? same(a, b) : a == b;
}

/* The order of patterns matters, since one may be negated. */
static bool
is_same_list(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < MIN(a->count, b->count); i++)
		if (!same(a->items[i], b->items[i]))
			return false;
	return a->count == b->count;
}

static bool
guards_as_much(const struct policy_level *level, const struct policy_level *bound)
{
	if (bound->snapshot && !(level->snapshot && level->snapshot_size == bound->snapshot_size &&
				 is_same_list(&level->snapshot_skip, &bound->snapshot_skip)))
		return false;
	return level->git == bound->git && level->home == bound->home &&
	       level->snapshot_size <= bound->snapshot_size &&
	       (bound->hide.count == 0 || is_same_list(&level->hide, &bound->hide)) &&
	       (bound->hold.count == 0 || is_same_list(&level->hold, &bound->hold));
}

bool
level_is_within(const struct policy_level *level, const struct policy_level *bound)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (level->limits[limit] > bound->limits[limit])
			return false;
	if (level->idle > bound->idle)
		return false;
	if (bound->workdirs.count &&
	    !(level->workdirs.count && strings_are_among(&level->workdirs, &bound->workdirs)))
		return false;
	if (!guards_as_much(level, bound))
		return false;
	if (bound->rung == 0)
		return true;
	return level->rung >= bound->rung && level->engine == bound->engine &&
	       level->require_cgroup >= bound->require_cgroup &&
	       same_or_both_absent(level->image, bound->image) &&
	       same_or_both_absent(level->seccomp, bound->seccomp) &&
	       strings_are_among(&level->toolchains, &bound->toolchains) &&
	       strings_are_among(&level->keep_env, &bound->keep_env) &&
	       strings_are_among(&level->env, &bound->env) &&
	       strings_are_among(&bound->env, &level->env) &&
	       strings_are_among(&bound->protect, &level->protect);
}

bool
level_protects(const struct policy_level *level, const char *entry)
{
	return !level->git || level->protects_git ||
	       !(same(entry, GIT_HOOKS_ENTRY) || same(entry, GIT_CONFIG_ENTRY));
}

static struct strings
in_both(struct arena *arena, const struct strings *a, const struct strings *b)
{
	struct strings both = { 0 };

	FOR_EACH_IN(item, *a)
		if (strings_contain(b, *item))
			strings_add(arena, &both, *item);
	return both;
}

static bool
has_exception(const struct strings *patterns)
{
	FOR_EACH_IN(pattern, *patterns)
		if (**pattern == '!')
			return true;
	return false;
}

/* The last pattern that matches decides, so a list with a "!" would undo one that came before it.
 */
static bool
join_patterns(struct arena *arena, struct strings *own, const struct strings *other)
{
	const struct strings *first = has_exception(other) ? other : own;
	const struct strings *last = first == own ? other : own;
	struct strings joined;

	if (is_same_list(own, other))
		return true;
	if (has_exception(last))
		return false;
	joined = strings_copy(arena, first);
	FOR_EACH_IN(pattern, *last)
		strings_add(arena, &joined, *pattern);
	*own = joined;
	return true;
}

static bool
join_workdirs(struct strings *own, const struct strings *other)
{
	if (other->count > 0 && (own->count == 0 || strings_are_among(other, own)))
		*own = *other;
	return other->count == 0 || strings_are_among(own, other);
}

static void
add_protection(struct arena *arena, struct strings *protect, const struct policy_level *level)
{
	FOR_EACH_IN(entry, level->protect)
		if (level_protects(level, *entry) && !strings_contain(protect, *entry))
			strings_add(arena, protect, *entry);
}

/* `git` shows more of a repository, so only the caller's own level can give it. */
static void
join_protection(struct arena *arena, struct policy_level *level, const struct levels *levels)
{
	level->git = levels->items[0].git;
	level->protects_git = true;
	level->protect = (struct strings){ 0 };
	FOR_EACH_IN(other, *levels) {
		add_protection(arena, &level->protect, other);
		if (other->git && !level->git) {
			strings_add(arena, &level->protect, GIT_HOOKS_ENTRY);
			strings_add(arena, &level->protect, GIT_CONFIG_ENTRY);
		}
	}
}

static void
join_snapshots(struct policy_level *level, const struct policy_level *other)
{
	if (other->snapshot && !level->snapshot)
		level->snapshot_skip = other->snapshot_skip;
	else if (other->snapshot && !is_same_list(&level->snapshot_skip, &other->snapshot_skip))
		level->snapshot_skip = (struct strings){ 0 };
	level->snapshot |= other->snapshot;
	level->snapshot_size = MIN(level->snapshot_size, other->snapshot_size);
}

/* Takes in a level of a lower rung. Returns the key that cannot be combined, or NULL. */
static const char *
tighten(struct arena *arena, struct policy_level *level, const struct policy_level *other)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		level->limits[limit] = MIN(level->limits[limit], other->limits[limit]);
	level->idle = MIN(level->idle, other->idle);
	level->require_cgroup |= other->require_cgroup;
	if (!level->image) /* or the host's /usr would come into view */
		level->image = other->image;
	join_snapshots(level, other);
	if (other->rung > 0) { /* which has all of these */
		level->toolchains = in_both(arena, &level->toolchains, &other->toolchains);
		level->keep_env = in_both(arena, &level->keep_env, &other->keep_env);
		if (level->home != other->home && level->home != PLAN_HOME_WORKDIR)
			level->home = PLAN_HOME_TMP;
	}
	if (!join_patterns(arena, &level->hide, &other->hide))
		return "hide";
	if (!join_patterns(arena, &level->hold, &other->hold))
		return "hold";
	return join_workdirs(&level->workdirs, &other->workdirs) ? NULL : "workdirs";
}

int
levels_combine(struct arena *arena, const struct levels *levels, struct policy_level *combined)
{
	const struct policy_level *top = levels->items;
	struct policy_level level;

	FOR_EACH_IN(other, *levels)
		if (other->rung > top->rung ||
		    (other->rung == top->rung && !level_is_within(top, other) &&
		     level_is_within(other, top)))
			top = other;
	level = *top;
	FOR_EACH_IN(other, *levels) {
		const char *key = other->rung < top->rung ? tighten(arena, &level, other) : NULL;

		if (key)
			return error_set(
				-EINVAL,
				"the `%s` of [level %s] and of [level %s] cannot both hold. "
				"Give both the same list, or remove it from one.",
				key, top->name, other->name);
		if (other->rung == top->rung && !level_is_within(top, other))
			return error_set(
				-EINVAL,
				"[level %s] and [level %s] are both rung %u, and neither is as "
				"tight as the other in every key. Use one level for both "
				"rows, or a higher rung for the source's.",
				top->name, other->name, top->rung);
	}
	join_protection(arena, &level, levels);
	*combined = level;
	return 0;
}

int
levels_combine_row(struct arena *arena, const struct policy *policy,
		   const struct policy_level *level, const struct policy_row *row,
		   struct policy_level *combined)
{
	const struct policy_level *other;

	TRY(policy_find_level(policy, row->level, &other));
	if (levels_combine(arena, &(struct levels){ (struct policy_level[]){ *level, *other }, 2 },
			   combined) < 0)
		return error_set(-EINVAL, "it brings the row %s/%s (line %u), but %s", row->agent,
				 row->trust, row->line, error_text());
	return 0;
}
