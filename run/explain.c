/* `osabox explain --json`. Fields may be added, and never taken away or given a new meaning. */
#include <unistd.h>

#include "plan/json.h"
#include "run/explain.h"

static const char *const approvers[PLAN_APPROVER_COUNT] = { NULL, "gateway", "person" };

static void
put(json_t *object, const char *name, json_t *value)
{
	json_object_set_new_nocheck(object, name, must(value));
}

static void
append(json_t *array, json_t *value)
{
	json_array_append_new(array, must(value));
}

static json_t *
amount(uint64_t value)
{
	return value == LIMIT_NONE ? json_null() : json_integer((json_int_t)value);
}

static json_t *
processors(uint64_t thousandths)
{
	if (thousandths == LIMIT_NONE)
		return json_null();
	return thousandths % 1000 ? json_real((double)thousandths / 1000)
				  : amount(thousandths / 1000);
}

static void
put_decision(json_t *object, const struct sandbox_plan *plan)
{
	const struct plan_origin *origin = &plan->origin;

	put(object, "level", json_from_text(origin->level));
	put(object, "rung", json_integer(plan->rung));
	put(object, "engine", json_from_text(plan_engine_names[plan->engine]));
	put(object, "image", json_from_text(plan->image));
	put(object, "policy", json_from_text(origin->policy));
	put(object, "row", json_from_text(origin->row));
	put(object, "agent", json_from_text(origin->agent));
	put(object, "trust", json_from_text(origin->trust));
	put(object, "session", json_from_text(origin->session));
	put(object, "grants", json_from_strings(&origin->grants));
	put(object, "warnings", json_from_strings(&origin->warnings));
}

static void
put_sources(json_t *object, const struct sandbox_plan *plan)
{
	json_t *effects = must(json_array());

	FOR_EACH_IN(source, plan->sources)
		append(effects, json_pack("{so so so so}", "name", json_from_text(source->name),
					  "row", json_from_text(source->row), "level",
					  json_from_text(source->level), "takes",
					  json_from_strings(&source->takes)));
	put(object, "sources", json_from_sources(&plan->marks));
	put(object, "source_effects", effects);
	put(object, "private_data", json_from_private_data(&plan->marks));
}

static json_t *
rule(const struct plan_egress *egress)
{
	json_t *object = must(json_object());

	put(object, "grant", json_from_text(egress->grant));
	put(object, "allow", json_from_strings(&egress->allow));
	put(object, "tunnel", json_from_strings(&egress->tunnel));
	put(object, "tcp", json_from_strings(&egress->tcp));
	put(object, "methods", json_from_strings(&egress->methods));
	put(object, "post", json_from_strings(&egress->post));
	put(object, "secrets", json_from_strings(&egress->secrets));
	put(object, "capabilities", json_from_strings(&egress->capabilities));
	put(object, "approve", json_boolean(egress->approve));
	put(object, "approver", json_from_text(approvers[egress->approve]));
	put(object, "approve_timeout_ms",
	    amount(egress->approve ? plan_approve_timeout(egress, egress->approve) : LIMIT_NONE));
	put(object, "requests", amount(egress->requests));
	put(object, "bytes", amount(egress->bytes));
	put(object, "requests_refill_ms", amount(egress->requests_refill_ms ?: LIMIT_NONE));
	put(object, "bytes_refill_ms", amount(egress->bytes_refill_ms ?: LIMIT_NONE));
	put(object, "websocket", json_boolean(egress->websocket));
	return object;
}

static void
put_network(json_t *object, const struct sandbox_plan *plan)
{
	AUTO_JSON json_t *seen = must(json_object());
	json_t *allow = must(json_array()), *rules = must(json_array());

	FOR_EACH_IN(egress, plan->egress) {
		append(rules, rule(egress));
		FOR_EACH_IN(host, egress->allow) {
			if (!json_object_get(seen, *host))
				append(allow, json_from_text(*host));
			put(seen, *host, json_true());
		}
	}
	put(object, "network", json_string(plan->rung ? "loopback" : "host"));
	put(object, "egress",
	    json_string(plan->listen ? "proxy"
			: plan->rung ? "none"
				     : "unrestricted"));
	put(object, "allow", allow);
	put(object, "egress_rules", rules);
}

static void
put_paths(json_t *object, const struct sandbox_plan *plan)
{
	static const char *const names[EXPLAIN_UNLISTED] = {
		[EXPLAIN_WRITABLE] = "writable",   [EXPLAIN_SCRATCH] = "scratch",
		[EXPLAIN_READ_ONLY] = "read_only", [EXPLAIN_PROTECTED] = "protected",
		[EXPLAIN_HIDDEN] = "hidden",
	};

	put(object, "workdir", json_from_text(plan->workdir));
	FOR_EACH(name, names)
		put(object, *name, json_array());
	if (plan->rung == 0)
		append(json_object_get(object, "writable"), json_string("/"));
	FOR_EACH_IN(step, plan->mounts) {
		enum explain_access access = explain_access_of(step);

		if (access != EXPLAIN_UNLISTED)
			append(json_object_get(object, names[access]),
			       json_from_text(step->target));
	}
}

static json_t *
workspace(const struct plan_workspace *plan)
{
	json_t *object = must(json_object());

	put(object, "home", json_string(plan_home_names[plan->home]));
	put(object, "snapshot", json_boolean(plan->snapshot));
	put(object, "snapshot_skip", json_from_strings(&plan->skip));
	put(object, "snapshot_size", amount(plan->snapshot_size));
	put(object, "hide", json_from_strings(&plan->hide));
	put(object, "hold", json_from_strings(&plan->hold));
	put(object, "git", json_boolean(plan->git));
	put(object, "git_common", json_from_text(plan->git_common));
	return object;
}

static void
put_limits(json_t *object, const struct enforcement *enforcement)
{
	json_t *limits = must(json_object()), *watched = must(json_array());

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const char *key = limit_kinds[limit].key;
		uint64_t value = enforcement->limits[limit];

		put(limits, limit == LIMIT_TIMEOUT ? "timeout_ms" : key,
		    limit == LIMIT_CPUS ? processors(value) : amount(value));
		if (value != LIMIT_NONE && (enforcement->watched & LIMIT_BIT(limit)))
			append(watched, json_string(key));
	}
	put(object, "limits", limits);
	put(object, "watched", watched);
	put(object, "via", json_from_text(enforcement->by_helper ? "helper" : "direct"));
	put(object, "enforced_by", json_string(enforcer_names[enforcement->enforced_by]));
}

enum explain_access
explain_access_of(const struct plan_mount *step)
{
	if (step->kind == PLAN_TMPFS)
		return EXPLAIN_SCRATCH;
	if (step->kind == PLAN_PROTECT)
		return EXPLAIN_PROTECTED;
	if (step->kind == PLAN_HIDE && !starts_with(step->target, "/proc/"))
		return EXPLAIN_HIDDEN;
	if (step->kind != PLAN_BIND || (step->flags & PLAN_DEVICE) ||
	    ((step->flags & PLAN_OPTIONAL) && access(step->source, F_OK) < 0))
		return EXPLAIN_UNLISTED;
	return step->flags & PLAN_WRITABLE ? EXPLAIN_WRITABLE : EXPLAIN_READ_ONLY;
}

json_t *
explain_json(const struct job *job, const struct enforcement *enforcement)
{
	const struct sandbox_plan *plan = job->plan;
	json_t *object = must(json_object());

	put_decision(object, plan);
	put_sources(object, plan);
	put_network(object, plan);
	put_paths(object, plan);
	put(object, "workspace", workspace(&plan->workspace));
	/* At rung 0 it is the caller's own, secrets and all. */
	put(object, "chdir", json_from_text(job->command.chdir));
	put(object, "environment",
	    plan->rung ? json_from_strings(&job->command.environment) : json_null());
	put_limits(object, enforcement);
	put(object, "landlock", json_integer(enforcement->landlock));
	put(object, "argv", json_from_strings(&job->command.argv));
	return object;
}
