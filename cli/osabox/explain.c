/* `osabox explain`, for people. */
#include "cli/osabox/explain.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "policy/policy.h"

#define LABEL_WIDTH 13
#define LINE_WIDTH 80

static const char *const rung_meanings[] = {
	"no isolation",
	"namespaces and a system call filter",
	"namespaces, a tighter system call filter, noexec /tmp",
};

static const char *const enforcer_meanings[ENFORCER_COUNT] = {
	[ENFORCER_NONE] = "the supervisor alone",
	[ENFORCER_RLIMIT] = "rlimits, CPU affinity and the supervisor's watch",
	[ENFORCER_CGROUP1] = "cgroup v1",
	[ENFORCER_CGROUP2] = "cgroup v2",
};

/* Prints one escaped line. The label is used up, so a section's further lines have none. */
static void line(const char **label, const char *format, ...) PRINTF_LIKE(2);

static void
line(const char **label, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *escaped = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		must(NULL);
	va_end(arguments);
	escaped = text_escape(text);
	printf("%-*s%s\n", LABEL_WIDTH, *label, escaped);
	*label = "";
}

#define LABEL(text) (&(const char *){ text })

static void
print_list(struct arena *arena, const char *label, const struct strings *list)
{
	const char *text = NULL;

	FOR_EACH_IN(item, *list) {
		if (text && LABEL_WIDTH + strlen(text) + strlen(*item) + 3 > LINE_WIDTH) {
			line(&label, "%s,", text);
			text = NULL;
		}
		text = text ? arena_printf(arena, "%s, %s", text, *item) : *item;
	}
	if (text)
		line(&label, "%s", text);
}

static void
print_decision(struct arena *arena, const struct sandbox_plan *plan)
{
	const struct plan_origin *origin = &plan->origin;

	line(LABEL("level"), "%s, rung %u: %s", origin->level, plan->rung,
	     rung_meanings[MIN(plan->rung, COUNT_OF(rung_meanings) - 1)]);
	if (origin->agent)
		line(LABEL("row"), "%s, for agent %s and trust %s", origin->row, origin->agent,
		     origin->trust);
	else
		line(LABEL("row"), "%s, which flags may adjust as there is no --agent",
		     origin->row);
	if (plan->image)
		line(LABEL("image"), "%s", plan->image);
	line(LABEL("policy"), "%s", origin->policy);
	line(LABEL("grants"), "%s",
	     origin->grants.count ? strings_join(arena, &origin->grants, ", ") : "none");
	if (origin->session)
		line(LABEL("session"), "%s", origin->session);
}

static void
print_sources(struct arena *arena, const struct sandbox_plan *plan)
{
	const char *label = "sources";

	FOR_EACH_IN(source, plan->sources) {
		const struct mark *met = marks_find(&plan->marks, source->name);

		if (met)
			line(&label, "%s: met at %s (%s), so", source->name, met->time, met->by);
		else
			line(&label, "%s: not met. Once it is,", source->name);
		line(&label, "  %s", plan_describe_source(arena, source));
	}
	if (marks_find(&plan->marks, MARK_PRIVATE)) {
		line(&label, "the session %s, so",
		     mark_describe(arena, marks_find(&plan->marks, MARK_PRIVATE)));
		line(&label, "  after any source, each request needs approval");
	}
}

static void
print_engine(const struct sandbox_plan *plan, const struct enforcement *enforcement)
{
	const char *name = plan_engine_names[plan->engine];

	if (plan->rung == 0)
		line(LABEL("engine"), "%s", name);
	else if (enforcement->landlock)
		line(LABEL("engine"), "%s, with Landlock (ABI %d)", name, enforcement->landlock);
	else
		line(LABEL("engine"), "%s, without Landlock, which this kernel does not offer",
		     name);
}

static const char *
describe_budget(struct arena *arena, struct units_text (*format)(uint64_t), uint64_t amount,
		uint64_t refill_ms)
{
	if (amount == LIMIT_NONE)
		return "any";
	return policy_join_budget(arena, arena_copy(arena, format(amount).text), refill_ms);
}

static void
print_hosts(struct arena *arena, const struct plan_egress *egress)
{
	line(LABEL(""),
	     "%s%s allows (methods: %s; requests: %s; bytes: %s):", egress->grant ? "grant " : "",
	     egress->grant ? egress->grant : "--allow",
	     egress->methods.count ? strings_join(arena, &egress->methods, ", ") : "any",
	     describe_budget(arena, units_count, egress->requests, egress->requests_refill_ms),
	     describe_budget(arena, units_size, egress->bytes, egress->bytes_refill_ms));
	FOR_EACH_IN(host, egress->allow)
		line(LABEL(""), "  %s", *host);
	FOR_EACH_IN(path, egress->post)
		line(LABEL(""), "  %s (POST)", *path);
	FOR_EACH_IN(host, egress->tunnel)
		line(LABEL(""), "  %s (tunnel)", *host);
	FOR_EACH_IN(host, egress->tcp)
		line(LABEL(""), "  %s (plain TCP)", *host);
	FOR_EACH_IN(name, egress->capabilities)
		line(LABEL(""), "  call %s", *name);
	if (egress->secrets.count)
		line(LABEL(""), "  with the secrets %s",
		     strings_join(arena, &egress->secrets, ", "));
	if (egress->websocket)
		line(LABEL(""), "  with upgrades to WebSocket");
	if (egress->approve)
		line(LABEL(""), "  each request once a %s approves it",
		     egress->approve == PLAN_APPROVER_PERSON ? "person" : "gateway");
}

static const char *
describe_egress(const struct sandbox_plan *plan)
{
	FOR_EACH_IN(egress, plan->egress)
		if (egress->tcp.count)
			return "these hosts, through the proxy";
	FOR_EACH_IN(egress, plan->egress)
		if (egress->allow.count || egress->tunnel.count)
			return "HTTPS through the proxy";
	return plan->capabilities.count ? "no host, only calls to a gateway" : "none";
}

static void
print_network(struct arena *arena, const struct sandbox_plan *plan)
{
	if (plan->rung == 0) {
		line(LABEL("network"), "the host's");
		line(LABEL("egress"), "unrestricted");
		return;
	}
	line(LABEL("network"), "none: only a loopback of its own, and no DNS");
	line(LABEL("egress"), "%s", describe_egress(plan));
	FOR_EACH_IN(egress, plan->egress)
		print_hosts(arena, egress);
}

static const char *
describe_step(struct arena *arena, const struct plan_mount *step)
{
	if (step->kind == PLAN_BIND && !same(step->source, step->target))
		return arena_printf(arena, "%s (the host's %s)", step->target, step->source);
	if (step->kind == PLAN_TMPFS && (step->flags & PLAN_NO_EXEC))
		return arena_printf(arena, "%s (noexec)", step->target);
	if (step->kind == PLAN_PROTECT && access(step->target, F_OK) < 0)
		return arena_printf(arena, "%s (not there, so not protected)", step->target);
	return step->target;
}

static void
print_paths(struct arena *arena, const struct sandbox_plan *plan,
	    const struct command_plan *command)
{
	static const char *const labels[EXPLAIN_UNLISTED] = {
		[EXPLAIN_WRITABLE] = "writable",   [EXPLAIN_SCRATCH] = "scratch",
		[EXPLAIN_READ_ONLY] = "read-only", [EXPLAIN_PROTECTED] = "protected",
		[EXPLAIN_HIDDEN] = "hidden",
	};
	struct strings paths[EXPLAIN_UNLISTED + 1] = { 0 };

	line(LABEL("workdir"), "%s", plan->workdir ?: "none");
	if (!plan->workdir || !same(command->chdir, plan->workdir))
		line(LABEL("starts in"), "%s", command->chdir);
	if (plan->rung == 0)
		line(LABEL("writable"), "everything that you can write");
	FOR_EACH_IN(step, plan->mounts)
		strings_add(arena, &paths[explain_access_of(step)], describe_step(arena, step));
	FOR_EACH(label, labels)
		print_list(arena, *label, &paths[label - labels]);
}

static void
print_workspace(struct arena *arena, const struct plan_workspace *workspace)
{
	if (workspace->home != PLAN_HOME_WORKDIR)
		line(LABEL("home"), "%s", plan_home_names[workspace->home]);
	if (workspace->snapshot) {
		line(LABEL("snapshot"), "yes; the store's bound is %s",
		     limit_text(LIMIT_WORK_SIZE, workspace->snapshot_size).text);
		print_list(arena, "not kept", &workspace->skip);
	}
	print_list(arena, "hide", &workspace->hide);
	print_list(arena, "hold", &workspace->hold);
	if (workspace->git)
		line(LABEL("git"), "works; its hooks, and settings that run a program, are held");
}

static void
print_environment(const struct sandbox_plan *plan, const struct command_plan *command)
{
	const char *label = "environment";

	/* It would be a list of the caller's secrets. */
	if (plan->rung == 0) {
		line(&label, "all of yours (%zu variables)", command->environment.count);
		return;
	}
	FOR_EACH_IN(entry, command->environment)
		line(&label, "%s", *entry);
}

static void
print_limits(struct arena *arena, const struct sandbox_plan *plan,
	     const struct enforcement *enforcement)
{
	const char *label = "limits";

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		uint64_t asked = plan->limits[limit], enforced = enforcement->limits[limit];
		bool watched = enforced != LIMIT_NONE && (enforcement->watched & LIMIT_BIT(limit));
		const char *difference = "";

		if (asked != enforced)
			difference = arena_printf(arena, " (%s was asked for)",
						  limit_text(limit, asked).text);
		line(&label, "%-10s %s%s%s", limit_kinds[limit].key,
		     limit_text(limit, enforced).text, difference,
		     watched ? ", watched by the supervisor" : "");
	}
	line(LABEL("enforced by"), "%s", enforcer_meanings[enforcement->enforced_by]);
	if (enforcement->enforced_by == ENFORCER_RLIMIT && enforcement->no_cgroup[0])
		line(LABEL(""), "%s", enforcement->no_cgroup);
}

void
explain_print(const struct job *job, const struct enforcement *enforcement, bool json)
{
	const struct command_plan *command = &job->command;
	const struct sandbox_plan *plan = job->plan;
	AUTO_ARENA struct arena arena = { 0 };

	if (json) {
		AUTO_JSON json_t *object = explain_json(job, enforcement);

		json_dumpf(object, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
		putchar('\n');
		return;
	}
	print_decision(&arena, plan);
	print_sources(&arena, plan);
	print_engine(plan, enforcement);
	line(LABEL("via"), "%s", enforcement->by_helper ? "helper" : "direct");
	print_network(&arena, plan);
	print_paths(&arena, plan, command);
	print_workspace(&arena, &plan->workspace);
	print_environment(plan, command);
	print_limits(&arena, plan, enforcement);
	if (command->argv.count)
		line(LABEL("command"), "%s", strings_join(&arena, &command->argv, " "));
}
