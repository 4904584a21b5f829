#include "cli/osabox/invocation.h"

#include "cli/options.h"

#define TEXT(field) OPTION_TEXT, offsetof(struct invocation, field)
#define LIST(field) OPTION_LIST, offsetof(struct invocation, field)

/* Each form has a stretch of these. */
static const struct option_row rows[] = {
	{ "--print-config", NULL, OPTION_SWITCH, offsetof(struct invocation, print_config),
	  "print the settings that install this hook" },
	{ "--idle", "TIME", TEXT(request.idle),
	  "end the session after so long unused (default: 30m)" },
	{ "--publish", "[HOST_PORT:]PORT", LIST(publish), "reach PORT from the host's loopback" },
	{ "--agent", "NAME", TEXT(request.agent), "who asks; the trust map then decides alone" },
	{ "--trust", "NAME", TEXT(request.trust), "where the agent's input came from" },
	{ "--workdir", "DIR", TEXT(request.workdir), "the writable directory (default: this one)" },
	{ "--no-workdir", NULL, OPTION_SWITCH, offsetof(struct invocation, request.no_workdir),
	  "show no work directory, and start in /tmp" },
	{ "--chdir", "DIR", TEXT(request.chdir),
	  "where the command starts (default: the work directory)" },
	{ "--archive", "DIR", TEXT(request.archive), "show DIR read-only at /archive" },
	{ "--policy", "FILE", TEXT(policy), "the trust map to use" },
	{ "--via", "WAY", TEXT(via_name), "auto, direct or helper (default: auto)" },
	{ "--env", "NAME[=VALUE]", LIST(request.env), "set a variable, or pass yours on" },
	{ "--timeout", "TIME", TEXT(request.limits[LIMIT_TIMEOUT]),
	  "wall time, such as 5s (default: 60s)" },
	{ "--memory", "SIZE", TEXT(request.limits[LIMIT_MEMORY]),
	  "memory, such as 256M (default: 1G)" },
	{ "--cpus", "N", TEXT(request.limits[LIMIT_CPUS]), "processors (default: 2)" },
	{ "--tasks", "N", TEXT(request.limits[LIMIT_TASKS]),
	  "processes and threads (default: 64)" },
	{ "--tmp-size", "SIZE", TEXT(request.limits[LIMIT_TMP_SIZE]),
	  "room in /tmp (default: 256M)" },
	{ "--work-size", "SIZE", TEXT(request.limits[LIMIT_WORK_SIZE]),
	  "growth of the work directory (default: 256M)" },
	{ "--requests", "N", TEXT(request.requests), "requests through the proxy (default: 60)" },
	{ "--bytes", "SIZE", TEXT(request.bytes), "bytes through the proxy (default: 20M)" },
	{ "--level", "NAME", TEXT(request.level),
	  "use this level of the policy (default: strict)" },
	{ "--grant", "NAME", LIST(request.grants), "add this grant of the policy" },
	{ "--allow", "HOST", LIST(request.allow), "allow HTTPS to this host" },
	{ "--ro", "PATH", LIST(request.read_only), "show this path read-only" },
	{ "--rw", "PATH", LIST(request.writable), "show this path writable" },
	{ "--snapshot", NULL, OPTION_SWITCH, offsetof(struct invocation, request.snapshot),
	  "keep what changes, for `osabox changes` and `osabox undo`" },
	{ "--why", NULL, OPTION_SWITCH, offsetof(struct invocation, request.why),
	  "watch the command, to say what it was denied" },
	{ "--quiet", NULL, OPTION_SWITCH, offsetof(struct invocation, quiet), "print no warnings" },
	{ "--session", "ID", TEXT(request.session), "runs with the same ID share a budget" },
	{ "--result", "FILE", TEXT(request.result), "write how the run ended there, as JSON" },
	{ "-c", "TEXT", TEXT(script), "run TEXT with /bin/sh" },
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct invocation, json), "print JSON" },
};

static const struct option_row exec_rows[] = {
	{ "--chdir", "DIR", TEXT(request.chdir), "where the command starts" },
	{ "--env", "NAME[=VALUE]", LIST(request.env), "set a variable, or pass yours on" },
	{ "--timeout", "TIME", TEXT(request.limits[LIMIT_TIMEOUT]), "wall time, such as 5s" },
	{ "--result", "FILE", TEXT(request.result), "write how the run ended there, as JSON" },
	{ "--why", NULL, OPTION_SWITCH, offsetof(struct invocation, request.why),
	  "watch the command, to say what it was denied" },
	{ "--quiet", NULL, OPTION_SWITCH, offsetof(struct invocation, quiet), "print no warnings" },
	{ "--for-model", NULL, OPTION_SWITCH, offsetof(struct invocation, request.for_model),
	  "word the hints so that they tell nothing of the host" },
	{ "--background", NULL, OPTION_SWITCH, offsetof(struct invocation, background),
	  "print the job's id, and do not wait" },
	{ "-c", "TEXT", TEXT(script), "run TEXT with /bin/sh" },
};

#define COMMAND "(-- COMMAND [ARG...] | -c TEXT)"
#define DEFAULTS                                                                                   \
	"those above are the built-in policy's; a level or grant has its own, and\n"               \
	"`osabox explain` shows them. Without --agent, a limit may be none;\n" POLICY_DEFAULT
#define ROWS(first, dropped) rows + (first), COUNT_OF(rows) - (first) - (dropped)

static const struct option_table tables[] = {
	[INVOCATION_RUN] = { "osabox run", COMMAND, ROWS(3, 1), DEFAULTS,
			     "osabox run --timeout 5m -c 'make && ./a.out'\n"
			     "osabox run --agent researcher --trust host -- curl "
			     "https://arxiv.org/\n"
			     "osabox run --no-workdir --timeout none --env NOTES_KEY -- "
			     "notes-mcp" },
	[INVOCATION_FETCH] = { "osabox fetch", "URL", ROWS(3, 2), DEFAULTS,
			       "osabox fetch --allow docs.python.org https://docs.python.org/3/" },
	[INVOCATION_EXPLAIN] = { "osabox explain", "[-- COMMAND [ARG...]]", ROWS(3, 0), DEFAULTS,
				 "osabox explain --agent researcher --trust host" },
	[INVOCATION_SESSION_START] = { "osabox session start NAME", "", ROWS(1, 4), DEFAULTS,
				       "osabox session start dev --idle 2h --publish 8000" },
	[INVOCATION_HOOK] = { "osabox hook", "claude-code | gemini", ROWS(0, 3),
			      "each conversation has a session of its own, in the project's\n"
			      "directory. The agent's file tools stay outside the "
			      "sandbox;\n" DEFAULTS,
			      "osabox hook claude-code --level coding --grant pypi --print-config\n"
			      "osabox hook gemini --level coding --session dev --print-config" },
	[INVOCATION_SESSION_EXEC] = OPTION_TABLE(
		"osabox session exec NAME", COMMAND, exec_rows,
		"the session's directory, variables and timeout; no timeout with --background",
		"osabox session exec dev -- make test\n"
		"osabox session exec dev --background -- python3 -m http.server"),
	[INVOCATION_MCP] = { "osabox mcp", "", ROWS(1, 3),
			     "a session of its own, which ends with stdin; a command has no "
			     "timeout\n"
			     "unless --timeout is given. Of the other defaults,\n" DEFAULTS,
			     "osabox mcp --level coding --grant pypi\n"
			     "osabox mcp --agent coder --trust host --session dev" },
};

static int
parse_via(const char *name, enum launcher_via *via)
{
	FOR_EACH(candidate, launcher_via_names) {
		if (same(*candidate, name)) {
			*via = candidate - launcher_via_names;
			return 0;
		}
	}
	return error_set(-EINVAL, "--via %s is unknown. Write auto, direct or helper.", name);
}

/* A name that is not set stays as it is, and the policy refuses it. */
static void
pass_variables(struct arena *arena, struct request *request)
{
	FOR_EACH_IN(entry, request->env) {
		const char *value = getenv(*entry);

		if (!**entry || strchr(*entry, '='))
			continue;
		strings_add(arena, &request->passed, *entry);
		if (value)
			*entry = arena_printf(arena, "%s=%s", *entry, value);
	}
}

int
invocation_parse(struct invocation *invocation, enum invocation_form form, int argc, char **argv)
{
	struct arena *arena = &invocation->arena;
	struct strings *command = &invocation->request.argv;
	int next = options_parse(&tables[form], argc, argv, arena, invocation);

	TRY(next);
	pass_variables(arena, &invocation->request);
	if (invocation->via_name)
		TRY(parse_via(invocation->via_name, &invocation->via));
	if (invocation->script && next < argc)
		return error_set(-EINVAL,
				 "both -c and a command (\"%s\") are given. Keep one, and "
				 "put all of the text for -c in one pair of quotes.",
				 argv[next]);
	if (invocation->script) {
		strings_add(arena, command, "/bin/sh");
		strings_add(arena, command, "-c");
		strings_add(arena, command, invocation->script);
	}
	if (form == INVOCATION_MCP && next < argc)
		return error_set(-EINVAL, "unexpected \"%s\". See `osabox mcp --help`.",
				 argv[next]);
	if (form == INVOCATION_FETCH && next == argc)
		return error_set(-EINVAL, "no URL given. Write `osabox fetch https://HOST/PATH`.");
	invocation->request.fetch = form == INVOCATION_FETCH;
	if (invocation->request.fetch)
		strings_add(arena, command, PLAN_TOOLS "/fetch");
	while (next < argc)
		strings_add(arena, command, argv[next++]);
	if (form == INVOCATION_SESSION_START && command->count > 0)
		return error_set(-EINVAL,
				 "\"%s\" is no option. Start the session first, and then give "
				 "`osabox session exec` the command.",
				 command->items[0]);
	if (form == INVOCATION_HOOK && command->count > 0)
		return error_set(-EINVAL, "unexpected \"%s\". See `osabox hook --help`.",
				 command->items[0]);
	if ((form == INVOCATION_RUN || form == INVOCATION_SESSION_EXEC) && command->count == 0)
		return error_set(-EINVAL,
				 "no command given. Write `%s -- COMMAND` or `%s -c 'TEXT'`.",
				 tables[form].command, tables[form].command);
	return 0;
}

void
invocation_free(struct invocation *invocation)
{
	arena_free(&invocation->arena);
}
