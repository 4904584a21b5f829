/* The terms of a run: the map's row for who is asking, as far as the flags may adjust it. */
#include <ctype.h>
#include <strings.h>

#include "base/error.h"
#include "plan/ports.h"
#include "policy/request/decision.h"

#define NAME_LENGTH_MAX 128
#define NAME_MARKS "._-:@+="

static const char *const limit_flags[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = "--memory",     [LIMIT_CPUS] = "--cpus",
	[LIMIT_TASKS] = "--tasks",       [LIMIT_TIMEOUT] = "--timeout",
	[LIMIT_TMP_SIZE] = "--tmp-size", [LIMIT_WORK_SIZE] = "--work-size",
};

int
terms_refuse_widening(const struct decision *decision, const char *flag, const char *value)
{
	const struct plan_origin *origin = &decision->plan->origin;

	return error_set(-EPERM,
			 "%s %s would widen what the policy gives %s/%s (row %s), and with --agent "
			 "the trust map alone decides. Leave %s out, or ask a human to change the "
			 "policy (%s).",
			 flag, value, origin->agent, origin->trust, origin->row, flag,
			 origin->policy);
}

/* These names reach the log and the keys of budgets, and must never pass for a pattern. */
int
terms_check_name(const char *flag, const char *name)
{
	size_t length = 0;

	if (!name)
		return 0;
	if (!*name)
		return error_set(-EINVAL, "%s is empty. Give it a name.", flag);
	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr(NAME_MARKS, name[length])))
		length++;
	if (name[length] || length > NAME_LENGTH_MAX || name[0] == '.')
		return error_set(
			-EINVAL,
			"%s \"%.*s\" is not a name. Use at most %d ASCII letters, digits and "
			"\"" NAME_MARKS "\", with no dot at the start.",
			flag, NAME_LENGTH_MAX, name, NAME_LENGTH_MAX);
	return 0;
}

static int
check_identity(const struct request *request)
{
	TRY(terms_check_name("--agent", request->agent));
	TRY(terms_check_name("--trust", request->trust));
	TRY(terms_check_name("--session", request->session));
	if (request->agent && !request->trust)
		return error_set(-EINVAL,
				 "--agent needs --trust, since the level follows the source "
				 "of the agent's input. Give both.");
	if (request->trust && !request->agent)
		return error_set(-EINVAL, "--trust needs --agent. Give both, or neither.");
	return 0;
}

static int
choose_level(struct decision *decision, const struct policy_row *row)
{
	const struct request *request = decision->request;
	const struct policy_level *mapped, *level;

	TRY(policy_find_level(decision->policy, row->level, &mapped));
	level = mapped;
	if (request->level)
		TRY(policy_find_level(decision->policy, request->level, &level));
	if (request->agent && level != mapped && !level_is_within(level, mapped))
		return terms_refuse_widening(decision, "--level", request->level);
	decision->level = decision->own_level = level;
	return 0;
}

static void
note_level(struct sandbox_plan *plan, const struct policy_level *level)
{
	plan->origin.level = arena_copy(&plan->arena, level->name);
	plan->origin.toolchains = strings_copy(&plan->arena, &level->toolchains);
	plan->origin.keep_env = strings_copy(&plan->arena, &level->keep_env);
	memcpy(plan->origin.limits, level->limits, sizeof(plan->origin.limits));
	plan->rung = level->rung;
	plan->engine = level->rung ? level->engine : PLAN_ENGINE_NONE;
	plan->require_cgroup = level->rung && level->require_cgroup;
	if (level->seccomp)
		plan->seccomp = arena_copy(&plan->arena, level->seccomp);
	if (plan->engine == PLAN_ENGINE_PODMAN)
		plan->uid = plan->gid = PLAN_NOBODY;
}

static int
add_grant(struct decision *decision, const char *name, bool may_widen)
{
	struct sandbox_plan *plan = decision->plan;
	const struct policy_grant *grant;

	TRY(policy_find_grant(decision->policy, name, &grant));
	if (strings_contain(&plan->origin.grants, grant->name))
		return 0;
	if (!may_widen)
		return terms_refuse_widening(decision, "--grant", name);
	strings_add(&plan->arena, &plan->origin.grants, grant->name);
	*ARENA_APPEND(&decision->arena, decision->grants) = *grant;
	return 0;
}

static int
choose_grants(struct decision *decision, const struct policy_row *row)
{
	FOR_EACH_IN(name, row->grants)
		TRY(add_grant(decision, *name, true));
	FOR_EACH_IN(name, decision->request->grants)
		TRY(add_grant(decision, *name, !decision->request->agent));
	return 0;
}

static int
check_ceiling(const struct decision *decision, const char *flag, const char *text, uint64_t value,
	      uint64_t ceiling, struct units_text (*format)(uint64_t value))
{
	if (!decision->request->agent || value <= ceiling)
		return 0;
	terms_refuse_widening(decision, flag, text);
	return error_set(-EPERM, "%s The most that it allows is %s.", error_text(),
			 format(ceiling).text);
}

static int
choose_limits(struct decision *decision)
{
	struct sandbox_plan *plan = decision->plan;

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const char *text = decision->request->limits[limit], *flag = limit_flags[limit];
		uint64_t ceiling = decision->own_level->limits[limit], value = ceiling;

		if (text && policy_parse_limit(limit, text, &value) < 0)
			return error_set(-EINVAL, "%s: %s", flag, error_text());
		TRY(check_ceiling(decision, flag, text, value, ceiling, limit_kinds[limit].format));
		if (decision->narrowed)
			value = MIN(value, decision->level->limits[limit]);
		if (plan->rung > 0 || limit == LIMIT_TIMEOUT)
			plan->limits[limit] = value;
	}
	return 0;
}

/* A grant of capabilities alone has an entry too, which gives it the proxy and a budget. */
static void
add_egress(struct sandbox_plan *plan, const struct policy_grant *grant)
{
	if (grant->allow.count == 0 && grant->tunnel.count == 0 && grant->tcp.count == 0 &&
	    grant->capabilities.count == 0)
		return;
	FOR_EACH_IN(name, grant->capabilities)
		if (!strings_contain(&plan->capabilities, *name))
			strings_add(&plan->arena, &plan->capabilities, *name);
	*ARENA_APPEND(&plan->arena, plan->egress) = (struct plan_egress){
		.grant = arena_copy(&plan->arena, grant->name),
		.allow = strings_copy(&plan->arena, &grant->allow),
		.tunnel = strings_copy(&plan->arena, &grant->tunnel),
		.tcp = strings_copy(&plan->arena, &grant->tcp),
		.methods = strings_copy(&plan->arena, &grant->methods),
		.post = strings_copy(&plan->arena, &grant->post),
		.resolve = strings_copy(&plan->arena, &grant->resolve),
		.secrets = strings_copy(&plan->arena, &grant->secrets),
		.capabilities = strings_copy(&plan->arena, &grant->capabilities),
		.ca_file = grant->ca_file ? arena_copy(&plan->arena, grant->ca_file) : NULL,
		.approve = grant->approve,
		.approve_timeout_ms = grant->approve_timeout,
		.websocket = grant->websocket,
		.requests = grant->requests.amount,
		.bytes = grant->bytes.amount,
		.requests_refill_ms = grant->requests.refill_ms,
		.bytes_refill_ms = grant->bytes.refill_ms,
	};
}

static bool
is_granted(const struct decision *decision, const char *host)
{
	FOR_EACH_IN(grant, decision->grants)
		if (strings_contain(&grant->allow, host))
			return true;
	return false;
}

/* An agent's --allow adds nothing: a way out of its own would escape the grant's methods. */
static int
add_typed_hosts(struct decision *decision)
{
	struct plan_egress typed = { .requests = POLICY_REQUESTS, .bytes = POLICY_BYTES };
	struct sandbox_plan *plan = decision->plan;

	FOR_EACH_IN(entry, decision->request->allow) {
		const char *host;

		if (policy_check_allow(&decision->arena, *entry, &host) < 0)
			return error_set(-EINVAL, "--allow: %s", error_text());
		if (decision->narrowed) /* no row gives these */
			continue;
		if (!decision->request->agent)
			strings_add(&plan->arena, &typed.allow, host);
		else if (!is_granted(decision, host))
			return terms_refuse_widening(decision, "--allow", *entry);
	}
	if (typed.allow.count)
		*ARENA_APPEND(&plan->arena, plan->egress) = typed;
	return 0;
}

/* On entry, *budget is the most that an agent may ask for. */
static int
read_budget(const struct decision *decision, const struct limit_kind *kind, const char *text,
	    uint64_t *budget)
{
	uint64_t value = LIMIT_NONE;

	if (!text)
		return 0;
	if (strcasecmp(text, "none") != 0 && kind->parse(text, &value) < 0)
		return error_set(-EINVAL, "%s: %s", kind->key, error_text());
	TRY(check_ceiling(decision, kind->key, text, value, *budget, kind->format));
	*budget = value;
	return 0;
}

/* Replaces a grant's budget with a flag's, which refills only if it says so. */
static int
replace_budget(struct decision *decision, const struct limit_kind *kind, const char *text,
	       uint64_t *amount, uint64_t *refill_ms)
{
	const char *number = text;
	uint64_t granted_ms = *refill_ms;

	if (!text)
		return 0;
	if (policy_split_budget(&decision->arena, &number, refill_ms) < 0)
		return error_set(-EINVAL, "%s: %s", kind->key, error_text());
	if (decision->request->agent && *amount != LIMIT_NONE &&
	    plan_refills_sooner(*refill_ms, granted_ms))
		return terms_refuse_widening(decision, kind->key, text);
	return read_budget(decision, kind, number, amount);
}

/* The flag sets each grant's budget, so with --agent it must fit under each of them. */
static int
choose_budgets(struct decision *decision)
{
	static const struct limit_kind count = { "--requests", 0, units_parse_count, units_count };
	static const struct limit_kind size = { "--bytes", 0, units_parse_size, units_size };
	const struct request *request = decision->request;
	struct plan_egress least = { .requests = LIMIT_NONE,
				     .bytes = LIMIT_NONE,
				     .requests_refill_ms = PLAN_REFILL_LEAST_MS,
				     .bytes_refill_ms = PLAN_REFILL_LEAST_MS };

	FOR_EACH_IN(egress, decision->plan->egress) {
		least.requests = MIN(least.requests, egress->requests);
		least.bytes = MIN(least.bytes, egress->bytes);
		if (plan_refills_sooner(least.requests_refill_ms, egress->requests_refill_ms))
			least.requests_refill_ms = egress->requests_refill_ms;
		if (plan_refills_sooner(least.bytes_refill_ms, egress->bytes_refill_ms))
			least.bytes_refill_ms = egress->bytes_refill_ms;
	}
	TRY(replace_budget(decision, &count, request->requests, &least.requests,
			   &least.requests_refill_ms));
	TRY(replace_budget(decision, &size, request->bytes, &least.bytes, &least.bytes_refill_ms));
	FOR_EACH_IN(egress, decision->plan->egress) {
		if (request->requests) {
			egress->requests = least.requests;
			egress->requests_refill_ms = least.requests_refill_ms;
		}
		if (request->bytes) {
			egress->bytes = least.bytes;
			egress->bytes_refill_ms = least.bytes_refill_ms;
		}
	}
	return 0;
}

static int
choose_session_terms(struct decision *decision)
{
	static const struct limit_kind idle = { "--idle", 0, units_parse_duration, units_duration };
	struct sandbox_plan *plan = decision->plan;

	plan->kept = true;
	plan->idle_ms = decision->own_level->idle;
	TRY(read_budget(decision, &idle, decision->request->idle, &plan->idle_ms));
	if (decision->narrowed)
		plan->idle_ms = MIN(plan->idle_ms, decision->level->idle);
	if (plan->idle_ms < POLICY_IDLE_LEAST_MS)
		return error_set(-ERANGE, "--idle %s is too short. Give at least %d ms, or none.",
				 decision->request->idle, POLICY_IDLE_LEAST_MS);
	FOR_EACH_IN(grant, decision->grants)
		FOR_EACH_IN(ports, grant->publish)
			strings_add(&plan->arena, &plan->publish, *ports);
	return 0;
}

int
terms_decide(struct decision *decision)
{
	const struct request *request = decision->request;
	struct sandbox_plan *plan = decision->plan;
	const struct policy_row *row;
	int status;

	TRY(check_identity(request));
	row = request->agent ? policy_find_row(decision->policy, request->agent, request->trust)
			     : policy_find_row(decision->policy, "*", "*");
	plan->origin.row = arena_printf(&plan->arena, "%s/%s", row->agent, row->trust);
	TRY(choose_level(decision, row));
	status = choose_grants(decision, row);
	if (status == 0)
		status = sources_narrow(decision);
	note_level(plan, decision->level); /* a refusal names it too */
	TRY(status);
	TRY(choose_limits(decision));
	if (request->kept)
		TRY(choose_session_terms(decision));
	FOR_EACH_IN(grant, decision->grants)
		add_egress(plan, grant);
	TRY(add_typed_hosts(decision));
	TRY(plan_add_ports(decision->plan));
	return choose_budgets(decision);
}
