#include "cli/osabox/invocation.h"

#include "cli/options.h"

#define TEXT(field) OPTION_TEXT, offsetof(struct invocation, field)
#define LIST(field) OPTION_LIST, offsetof(struct invocation, field)

static const struct option_row rows[] = {
	{ "--agent", "NAME", TEXT(request.agent), "who asks; the trust map then decides alone" },
	{ "--trust", "NAME", TEXT(request.trust), "where the agent's input came from" },
	{ "--session", "ID", TEXT(request.session), "runs with the same ID share a budget" },
	{ "--workdir", "DIR", TEXT(request.workdir), "the writable directory (default: this one)" },
	{ "--chdir", "DIR", TEXT(request.chdir), "where the command starts" },
	{ "--archive", "DIR", TEXT(request.archive), "show DIR read-only at /archive" },
	{ "--policy", "FILE", TEXT(policy), "the trust map to use" },
	{ "--result", "FILE", TEXT(request.result), "write how the run ended there, as JSON" },
	{ "--via", "WAY", TEXT(via_name), "auto, direct or helper" },
	{ "--env", "NAME=VALUE", LIST(request.env), "set a variable" },
	{ "--timeout", "TIME", TEXT(request.limits[LIMIT_TIMEOUT]), "wall time, such as 5s" },
	{ "--memory", "SIZE", TEXT(request.limits[LIMIT_MEMORY]), "memory, such as 256M" },
	{ "--cpus", "N", TEXT(request.limits[LIMIT_CPUS]), "processors" },
	{ "--tasks", "N", TEXT(request.limits[LIMIT_TASKS]), "processes and threads" },
	{ "--tmp-size", "SIZE", TEXT(request.limits[LIMIT_TMP_SIZE]), "room in /tmp" },
	{ "--work-size", "SIZE", TEXT(request.limits[LIMIT_WORK_SIZE]),
	  "growth of the work directory" },
	{ "--requests", "N", TEXT(request.requests), "requests through the proxy" },
	{ "--bytes", "SIZE", TEXT(request.bytes), "bytes through the proxy" },
	{ "--level", "NAME", TEXT(request.level), "use this level of the policy" },
	{ "--grant", "NAME", LIST(request.grants), "add this grant of the policy" },
	{ "--allow", "HOST", LIST(request.allow), "allow HTTPS to this host" },
	{ "--ro", "PATH", LIST(request.read_only), "show this path read-only" },
	{ "--rw", "PATH", LIST(request.writable), "show this path writable" },
	/* Last, since `fetch` has neither of these, and only `explain` the second. */
	{ "-c", "TEXT", TEXT(script), "run TEXT with /bin/sh" },
	{ "--json", NULL, OPTION_SWITCH, offsetof(struct invocation, json), "print JSON" },
};

static const struct option_table run_table = { "osabox run", "(-- COMMAND [ARG...] | -c TEXT)",
					       rows, COUNT_OF(rows) - 1 };
static const struct option_table fetch_table = { "osabox fetch", "URL", rows, COUNT_OF(rows) - 2 };
static const struct option_table explain_table =
	OPTION_TABLE("osabox explain", "[-- COMMAND [ARG...]]", rows);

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

int
invocation_parse(struct invocation *invocation, int argc, char **argv)
{
	const struct option_table *table = same(argv[0], "run")     ? &run_table
					   : same(argv[0], "fetch") ? &fetch_table
								    : &explain_table;
	struct arena *arena = &invocation->arena;
	struct strings *command = &invocation->request.argv;
	int next = options_parse(table, argc, argv, arena, invocation);

	TRY(next);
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
	if (table == &fetch_table && next == argc)
		return error_set(-EINVAL, "no URL given. Write `osabox fetch https://HOST/PATH`.");
	invocation->request.fetch = table == &fetch_table;
	if (invocation->request.fetch)
		strings_add(arena, command, PLAN_TOOLS "/fetch");
	while (next < argc)
		strings_add(arena, command, argv[next++]);
	if (table == &run_table && command->count == 0)
		return error_set(-EINVAL, "no command given. Write `osabox run -- COMMAND` or "
					  "`osabox run -c 'TEXT'`.");
	return 0;
}

void
invocation_free(struct invocation *invocation)
{
	arena_free(&invocation->arena);
}
