/* Trust that follows the input: what a session's marks take away, and which marks a run adds. */
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/path.h"
#include "policy/request/decision.h"

static const struct policy_row *
row_for(const struct decision *decision, const char *source)
{
	const char *agent = decision->request->agent;

	return policy_find_row(decision->policy, agent ? agent : "*", source);
}

static void
mark(struct sandbox_plan *plan, const char *source, const char *by)
{
	marks_add(&plan->arena, &plan->marks, (struct mark){ source, clock_timestamp().text, by });
}

static bool
can_meet(const struct decision *decision, const struct plan_source *source)
{
	FOR_EACH_IN(grant, decision->grants)
		if (strings_contain(&source->grants, grant->name))
			return true;
	return marks_find(&decision->plan->marks, source->name) != NULL;
}

/* A run is refused at once, and not at its next command, if it could meet what it cannot obey. */
static int
add_source(struct decision *decision, const char *name, const struct strings *grants)
{
	const struct policy_row *row = row_for(decision, name);
	struct sandbox_plan *plan = decision->plan;
	struct arena *arena = &plan->arena;
	struct plan_source *source = ARENA_APPEND(arena, plan->sources);
	struct policy_level level;
	int status;

	source->name = arena_copy(arena, name);
	source->row = arena_printf(arena, "%s/%s", row->agent, row->trust);
	source->grants = strings_copy(arena, grants);
	source->keeps = strings_copy(arena, &row->grants);
	FOR_EACH_IN(grant, decision->grants)
		if (!strings_contain(&row->grants, grant->name))
			strings_add(arena, &source->takes, grant->name);
	if (!decision->request->agent && decision->request->allow.count > 0)
		strings_add(arena, &source->takes, "--allow");
	status = levels_combine_row(&decision->arena, decision->policy, decision->level, row,
				    &level);
	if (status == 0)
		source->level = arena_copy(arena, level.name);
	else if (can_meet(decision, source))
		return error_set(status, "the source %s cannot narrow this run: %s", name,
				 error_text());
	return 0;
}

/* A mark outlasts its [source], so that renaming one widens no session. */
static int
add_sources(struct decision *decision)
{
	const char *trust = decision->request->trust;
	struct sandbox_plan *plan = decision->plan;

	plan->marks = marks_copy(&plan->arena, &decision->request->marks);
	FOR_EACH_IN(source, decision->policy->sources) {
		if (trust && strcasecmp(trust, source->name) == 0)
			mark(plan, source->name, "--trust");
		TRY(add_source(decision, source->name, &source->grants));
	}
	FOR_EACH_IN(met, plan->marks)
		if (!same(met->source, MARK_PRIVATE) && !plan_find_source(plan, met->source))
			TRY(add_source(decision, met->source, &(struct strings){ 0 }));
	return 0;
}

static void
drop_grants(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	size_t kept = 0;

	plan->origin.grants = (struct strings){ 0 };
	FOR_EACH_IN(grant, decision->grants) {
		if (plan_find_taker(plan, &plan->marks, grant->name)) {
			*ARENA_APPEND(&decision->arena, decision->lost_grants) = *grant;
			continue;
		}
		strings_add(&plan->arena, &plan->origin.grants, grant->name);
		decision->grants.items[kept++] = *grant;
	}
	decision->grants.count = kept;
}

static void
warn(struct decision *decision, const struct mark *met, const struct plan_source *source)
{
	struct sandbox_plan *plan = decision->plan;
	struct arena *arena = &decision->arena;

	if (source->takes.count > 0 || !same(source->level, decision->level->name))
		strings_add(&plan->arena, &plan->origin.warnings,
			    arena_printf(arena, "this session %s, so %s.",
					 mark_describe(arena, met),
					 plan_describe_source(arena, source)));
}

int
sources_narrow(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;
	struct levels levels = { 0 };
	struct policy_level *combined;

	if (decision->policy->sources.count == 0)
		return 0;
	TRY(add_sources(decision));
	if (!marks_first_source(&plan->marks))
		return 0;
	*ARENA_APPEND(&decision->arena, levels) = *decision->level;
	FOR_EACH_IN(met, plan->marks) {
		const struct policy_level *level;

		if (same(met->source, MARK_PRIVATE))
			continue;
		TRY(policy_find_level(decision->policy, row_for(decision, met->source)->level,
				      &level));
		*ARENA_APPEND(&decision->arena, levels) = *level;
		warn(decision, met, plan_find_source(plan, met->source));
	}
	combined = arena_alloc(&decision->arena, sizeof(*combined));
	TRY(levels_combine(&decision->arena, &levels, combined));
	decision->level = combined;
	decision->narrowed = true;
	drop_grants(decision);
	return 0;
}

void
sources_note_private_data(struct decision *decision)
{
	struct arena *arena = &decision->arena;

	if (decision->policy->sources.count == 0)
		return;
	if (decision->archive.real)
		mark(decision->plan, MARK_PRIVATE,
		     arena_printf(arena, "--archive %s", decision->archive.real));
	FOR_EACH_IN(grant, decision->grants)
		if (grant->read.count + grant->write.count > 0)
			mark(decision->plan, MARK_PRIVATE,
			     arena_printf(arena, "the files of [grant %s]", grant->name));
}

/* A part of the path counts, and so does a path that is yet to be made. */
static bool
can_see(const struct sandbox_plan *plan, const char *path)
{
	FOR_EACH_IN(step, plan->mounts)
		if (step->kind == PLAN_BIND &&
		    (path_is_within(path, step->source) || path_is_within(step->source, path)))
			return true;
	return plan->rung == 0;
}

bool
sources_have_paths(const struct policy *policy, const struct marks *marks)
{
	FOR_EACH_IN(source, policy->sources)
		if (source->paths.count > 0 && !marks_find(marks, source->name))
			return true;
	return false;
}

void
sources_add_seen(struct arena *arena, const struct policy *policy, const struct sandbox_plan *plan,
		 struct marks *marks)
{
	FOR_EACH_IN(source, policy->sources)
		FOR_EACH_IN(path, source->paths)
			if (can_see(plan, location_find(arena, *path).real))
				marks_add(arena, marks,
					  (struct mark){
						  source->name, clock_timestamp().text,
						  arena_printf(arena, "a view of %s", *path) });
}
