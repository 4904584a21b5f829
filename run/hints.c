#include "run/hints.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "plan/json.h"
#include "policy/credentials.h"
#include "policy/policy.h"

#define FORMAT(...) arena_printf(&hints.command->arena, __VA_ARGS__)
#define MATCHES(pattern, text) (fnmatch(pattern, text, FNM_EXTMATCH | FNM_LEADING_DIR) == 0)

/* What programs look for, or try to write, and do well without. */
static const char *const probes[] = {
	"/@(sys|proc|dev|selinux|run/osabox)",
	"?(/var)/run/@(nscd|systemd|dbus|?(u|w)tmp|user)",
	"/var/@(db|cache|lib/sss)",
	"/etc/@(ld.so.*|*.conf|*rc|*rc.local|locale*|timezone|localtime|*[-_]release|*_version)",
	"/etc/@(git*|python*|perl|pip*|xdg|terminfo|selinux|ssl|pki|gnutls|gcrypt|gss|gdb)",
	"/etc/@(machine-id|profile*|default|crypto-policies|system-fips|debuginfod|ld-*)",
	"*/@(__pycache__|glibc-hwcaps|.terminfo|pyvenv.cfg|pybuilddir.txt)",
};

/* What tools look for in each directory above a project. */
static const char marks[] =
	"@(.*|HEAD|objects|node_modules|package.json|[jt]sconfig.json|*.config.*|pnpm-*|*.lock|"
	"pyproject.toml|uv.toml|setup.@(py|cfg)|tox.ini|pytest.*|conftest.py|__init__.py|"
	"Cargo.toml|rust-toolchain*|go.@(mod|work)|pom.xml|settings.gradle*|Gemfile)";

static const struct {
	const char *toolchain, *programs;
} programs[] = {
	{ "python", "@(python*|pip?(3)|uv?(x)|pyenv)" },
	{ "node", "@(node|npm|npx|corepack|bun|deno)" },
	{ "rust", "@(cargo|rustc|rustup|rustfmt|rustdoc)" },
	{ "go", "@(go|gofmt)" },
	{ "java", "@(java|javac|mvn|gradle)" },
};

/* The calls that rung 1 allows. No sandbox allows the others that init reports. */
static const char debugging_calls[] = "@(ptrace|process_vm_*|pidfd_getfd|kcmp|get_robust_list)";

/* What would allow it. With no `line`, `otherwise` says what to do. */
struct remedy {
	const char *flags, *line, *section, *otherwise;
};

/* Then nothing may depend on what the host has. */
static bool
is_for_model(struct hints hints)
{
	return hints.plan->origin.agent || hints.command->for_model;
}

/* Goes before advice that a model cannot follow by itself. */
static const char *
ask_a_human(struct hints hints)
{
	return is_for_model(hints) ? "ask a human to " : "";
}

static bool
has_failed(struct hints hints)
{
	return hints.result->exit_code != 0;
}

static const char *
escape(struct hints hints, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	return FORMAT("%s", escaped);
}

static void
add(struct hints hints, const char *kind, const char *subject, const char *message,
    const char *line)
{
	struct result_hint hint = { kind, escape(hints, subject), escape(hints, message), line };

	FOR_EACH_IN(known, hints.result->hints)
		if (same(known->kind, kind) &&
		    (same(known->subject, hint.subject) ||
		     (line && known->policy && same(known->policy, line))))
			return;
	if (hints.result->hints.count < RESULT_HINTS_MAX)
		hints.result->hints.items[hints.result->hints.count++] = hint;
}

static void
advise(struct hints hints, const char *kind, const char *subject, const char *cause,
       struct remedy remedy)
{
	const char *advice = remedy.otherwise, *ask = ask_a_human(hints);

	if (remedy.flags && !hints.plan->origin.agent)
		advice = FORMAT("To allow it, %suse `%s`.", ask, remedy.flags);
	else if (remedy.line)
		advice = FORMAT("To allow it, %sput `%s` in %s.", ask, remedy.line, remedy.section);
	add(hints, kind, subject, FORMAT("%s %s", cause, advice), remedy.line);
}

static const char *
own_level(struct hints hints)
{
	return policy_name_section(&hints.command->arena, "level", hints.plan->origin.level);
}

/* Once a session has met a source, only the grants that its row gives too remain. */
static const char *
own_grant(struct hints hints)
{
	const struct plan_origin *origin = &hints.plan->origin;
	struct arena *arena = &hints.command->arena;
	const char *grant = origin->agent ? FORMAT("a grant of %s/%s", origin->agent, origin->trust)
					  : "a grant";
	struct strings rows = { 0 };

	FOR_EACH_IN(mark, hints.result->marks)
		if (!same(mark->source, MARK_PRIVATE))
			strings_add(arena, &rows,
				    FORMAT("%s/%s", origin->agent ?: "*", mark->source));
	if (rows.count == 0)
		return grant;
	return FORMAT("%s, and give that grant to %s too", grant,
		      strings_join(arena, &rows, " and "));
}

/* As both a shell and the policy read it. NULL for text that either could take for more. */
static const char *
quote(struct hints hints, const char *text)
{
	if (strpbrk(text, "\"'`$\\!*?[]") || !same(escape(hints, text), text))
		return NULL;
	return strpbrk(text, " ,;#&|<>(){}~") ? FORMAT("\"%s\"", text) : text;
}

static const char *
parent_of(struct hints hints, const char *path)
{
	return path_normalize(&hints.command->arena, path, "..");
}

static bool
may_show(struct hints hints, const char *path)
{
	char real[PATH_MAX];

	if (credentials_by_name(path))
		return false;
	return is_for_model(hints) || !realpath(path, real) ||
	       !(credentials_by_name(real) || credentials_in_directory(real));
}

static struct remedy
show(struct hints hints, const char *path, bool writable)
{
	const char *quoted = quote(hints, path);

	if (!may_show(hints, path))
		return (struct remedy){ .otherwise = "Credentials may be kept there, so leave it "
						     "closed and use the work directory." };
	if (!quoted)
		return (struct remedy){ .otherwise = "Use a path in the work directory." };
	return (struct remedy){ .flags = FORMAT("%s %s", writable ? "--rw" : "--ro", quoted),
				FORMAT("%s = %s", writable ? "write" : "read", quoted),
				own_grant(hints) };
}

/* The level `sandbox` is in the built-in policy, and `coding` is in every policy. */
static struct remedy
lower_rung(struct hints hints)
{
	bool is_native = hints.plan->engine == PLAN_ENGINE_NATIVE;

	return (struct remedy){ .flags = same(hints.plan->origin.policy, "built-in")
						 ? "--level sandbox"
						 : "--level coding",
				is_native ? "rung = 1" : NULL,
				own_level(hints),
				"It takes a level of rung 1, such as coding." };
}

static struct remedy
use_toolchain(struct hints hints, const char *name)
{
	return (struct remedy){ .flags = "--level coding",
				FORMAT("toolchains = %s", name),
				own_level(hints) };
}

static bool
lacks_toolchain(struct hints hints, const char *name)
{
	return !strings_contain(&hints.plan->origin.toolchains, name);
}

/* The preset that would show this path if the level had it, or NULL. */
static const char *
find_toolchain(struct hints hints, const char *path)
{
	static const char text[] = "[trust]\n*/* = coding\n";
	const char *name = NULL;
	struct policy presets;

	if (policy_parse(text, strlen(text), "built-in", &presets) < 0)
		return NULL;
	FOR_EACH_IN(toolchain, presets.toolchains)
		FOR_EACH_IN(entry, toolchain->read)
			if (**entry == '/' && path_is_within(path, *entry) &&
			    lacks_toolchain(hints, toolchain->name))
				name = FORMAT("%s", toolchain->name);
	policy_free(&presets);
	return name;
}

/* A program in PREFIX/bin usually needs the rest of PREFIX. */
static const char *
installation(struct hints hints, const char *program)
{
	const char *directory = parent_of(hints, program), *prefix = parent_of(hints, directory);

	if (MATCHES("/@(bin|shims)", strrchr(directory, '/')) && may_show(hints, prefix))
		return prefix;
	return may_show(hints, directory) ? directory : program;
}

/* A person's may be a link into its installation, and then both must be shown. */
static struct remedy
show_program(struct hints hints, const char *path)
{
	const char *toolchain = find_toolchain(hints, path), *shown, *link = quote(hints, path);
	struct remedy remedy;
	char real[PATH_MAX];

	if (toolchain)
		return use_toolchain(hints, toolchain);
	shown = installation(
		hints, !is_for_model(hints) && realpath(path, real) ? FORMAT("%s", real) : path);
	remedy = show(hints, shown, false);
	if (remedy.line && link && may_show(hints, path) && !path_is_within(path, shown)) {
		remedy.flags = FORMAT("%s --ro %s", remedy.flags, link);
		remedy.line = FORMAT("%s, %s", remedy.line, link);
	}
	return remedy;
}

static bool
is_named(struct hints hints, const char *path)
{
	FOR_EACH_IN(word, hints.command->argv)
		for (const char *at = *word; (at = strstr(at, path)); at++)
			if (strchr(" \t\n\"';|&)", at[strlen(path)]))
				return true;
	return false;
}

/* A model's misses cannot be checked against the host, so fewer of them count. */
static bool
is_probe(struct hints hints, const char *path)
{
	if (is_named(hints, path))
		return false;
	FOR_EACH(pattern, probes)
		if (MATCHES(*pattern, path))
			return true;
	if (hints.plan->workdir && path_is_within(path, hints.plan->workdir))
		return false;
	for (const char *above = hints.plan->workdir; above && !same(above, "/");) {
		above = parent_of(hints, above);
		if (path_is_within(path, above) &&
		    fnmatch(marks, path + strlen(above) + !same(above, "/"),
			    FNM_EXTMATCH | FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return true;
	}
	return is_for_model(hints) && same(parent_of(hints, path), "/tmp");
}

static void
explain_unseen(struct hints hints, enum finding_kind kind, const char *path)
{
	const char *toolchain, *cause = FORMAT("%s is outside what the sandbox is shown.", path);

	if (!has_failed(hints) || (!is_for_model(hints) && access(path, F_OK) < 0))
		return;
	if (kind == FINDING_EXEC)
		advise(hints, "program", path, cause, show_program(hints, path));
	else if ((toolchain = find_toolchain(hints, path)))
		advise(hints, "not_shown", path, cause, use_toolchain(hints, toolchain));
	else
		advise(hints, kind == FINDING_SOCKET ? "socket" : "not_shown", path, cause,
		       show(hints, path, false));
}

static void
explain_hidden(struct hints hints, const char *path, const struct plan_mount *cover)
{
	const char *workdir = hints.plan->workdir, *pattern = NULL;
	struct remedy remedy = { .otherwise = "That is on purpose: do the work without it." };

	if (workdir && (cover->flags & PLAN_UNREADABLE) && path_is_within(cover->target, workdir) &&
	    may_show(hints, cover->target))
		pattern = quote(hints, cover->target + strlen(workdir));
	if (pattern && *pattern == '/') {
		remedy.line = FORMAT("hide = !%s", pattern);
		remedy.section = FORMAT("%s, as its last `hide`", own_level(hints));
	}
	advise(hints, "hidden", path, FORMAT("%s is hidden from the sandbox.", path), remedy);
}

static void
explain_protected(struct hints hints, const char *path)
{
	struct remedy remedy = { .otherwise = FORMAT("Leave it as it is, or %stake it out of "
						     "`protect` in %s.",
						     ask_a_human(hints), own_level(hints)) };

	if (MATCHES("/.git/@(hooks|config)", path + strlen(hints.plan->workdir)))
		remedy =
			(struct remedy){ .flags = "--level coding", "git = yes", own_level(hints) };
	advise(hints, "protected", path, FORMAT("%s is protected from change.", path), remedy);
}

static const struct plan_mount *
find_bind(struct hints hints, const char *target)
{
	FOR_EACH_IN(step, hints.plan->mounts)
		if (step->kind == PLAN_BIND && same(step->target, target))
			return step;
	return NULL;
}

static void
explain_write(struct hints hints, const char *path, const struct plan_mount *mount)
{
	const struct plan_mount *bind = mount ? find_bind(hints, mount->target) : NULL;
	const char *directory = bind && same(path, bind->target) ? path : parent_of(hints, path);
	struct remedy remedy = { .otherwise = hints.plan->workdir
						      ? "Write in the work directory or in /tmp."
						      : "Write in /tmp." };
	bool unseen = !mount || mount->kind == PLAN_TMPFS;

	if (mount && mount->kind == PLAN_PROTECT && !bind && hints.plan->workdir &&
	    path_is_within(path, hints.plan->workdir)) {
		explain_protected(hints, path);
		return;
	}
	if (unseen ? !is_for_model(hints) && access(directory, F_OK) < 0
		   : mount->flags & (PLAN_WRITABLE | PLAN_DEVICE))
		return;
	if (unseen ? !MATCHES("/@(etc|sys|dev|run/osabox)", path)
		   : bind && (bind->flags & PLAN_RESOLVED) && same(bind->source, bind->target))
		remedy = show(hints, directory, true);
	if (remedy.flags && bind && same(directory, bind->target))
		remedy.flags = FORMAT("%s` in place of any `--ro", remedy.flags);
	advise(hints, "read_only", path, FORMAT("%s cannot be written in the sandbox.", path),
	       remedy);
}

static void
explain_path(struct hints hints, enum finding_kind kind, const char *path)
{
	const struct plan_mount *mount = plan_find_mount(hints.plan, path);
	bool is_scratch = mount && mount->kind == PLAN_TMPFS;

	if (kind == FINDING_CLOSED && is_scratch && (mount->flags & PLAN_NO_EXEC))
		advise(hints, "noexec", path,
		       FORMAT("%s cannot be run from %s at this level, as it could from the work "
			      "directory.",
			      path, mount->target),
		       lower_rung(hints));
	else if (is_probe(hints, path))
		return;
	else if (mount && mount->kind == PLAN_HIDE)
		explain_hidden(hints, path, mount);
	else if (kind == FINDING_WRITE)
		explain_write(hints, path, mount);
	else if (kind != FINDING_CLOSED && (!mount || is_scratch))
		explain_unseen(hints, kind, path);
	else if (kind == FINDING_SOCKET)
		advise(hints, "socket", path,
		       FORMAT("%s is a socket, which showing its directory does not open.", path),
		       show(hints, path, false));
}

static void
explain_models_program(struct hints hints, const char *name, const char *cause)
{
	struct remedy remedy = { .otherwise = "Install it in the work directory, or ask a human to "
					      "show it with a grant's `read`." };

	FOR_EACH(row, programs)
		if (MATCHES(row->programs, name) && lacks_toolchain(hints, row->toolchain))
			remedy = use_toolchain(hints, row->toolchain);
	advise(hints, "program", name, cause, remedy);
}

static void
explain_program(struct hints hints, enum finding_kind kind, const char *name)
{
	const char *cause = FORMAT("%s is not on the sandbox's PATH.", name), *path, *variable;
	const struct plan_mount *mount;
	struct remedy remedy;
	char found[PATH_MAX];

	if (!has_failed(hints) ||
	    (kind == FINDING_SEARCH && hints.result->exit_code != EXIT_NOT_FOUND &&
	     is_for_model(hints)))
		return;
	if (is_for_model(hints)) {
		explain_models_program(hints, name, cause);
		return;
	}
	if (!program_find(name, found) || found[0] != '/')
		return;
	path = FORMAT("%s", found);
	mount = plan_find_mount(hints.plan, path);
	variable = quote(hints, FORMAT("PATH=%s:%s", parent_of(hints, path),
				       command_get_variable(hints.command, "PATH") ?: PLAN_PATH));
	remedy = show_program(hints, path);
	if (variable && mount && mount->kind == PLAN_BIND)
		remedy = (struct remedy){ .flags = FORMAT("--env %s", variable),
					  FORMAT("env = %s", variable) };
	else if (variable && remedy.line && starts_with(remedy.line, "read"))
		remedy.flags = FORMAT("%s --env %s", remedy.flags, variable);
	advise(hints, "program", name, FORMAT("%s On the host it is %s.", cause, path), remedy);
}

static void
explain_call(struct hints hints, UNUSED enum finding_kind kind, const char *name)
{
	struct remedy never = { .otherwise = "No sandbox allows it: do the work another way." };

	advise(hints, "syscall", name,
	       FORMAT("the system call %s%s is refused.", name,
		      MATCHES("@(clone|unshare)", name) ? ", for a new namespace," : ""),
	       MATCHES(debugging_calls, name) ? lower_rung(hints) : never);
}

static struct remedy
allow_host(struct hints hints, const char *host)
{
	const char *entry;

	if (!quote(hints, host) || policy_check_allow(&hints.command->arena, host, &entry) < 0)
		return (struct remedy){
			.otherwise = is_for_model(hints) ? "Ask a human for a grant with its hosts."
							 : "Name its hosts with --allow or --grant."
		};
	return (struct remedy){ .flags = FORMAT("--allow %s", entry),
				FORMAT("allow = %s", entry),
				own_grant(hints) };
}

/* With a proxy, its own denials say more. With none, the name may be on the command line. */
static void
explain_lookup(struct hints hints, UNUSED enum finding_kind kind, const char *host)
{
	if (hints.plan->listen || !has_failed(hints))
		return;
	FOR_EACH_IN(word, hints.command->argv) {
		const char *url = strstr(*word, "https://");

		if (!*host && url) {
			url += strlen("https://");
			host = FORMAT("%.*s", (int)MIN(strcspn(url, "/?#\"' ;)\n"), NAME_MAX), url);
		}
	}
	advise(hints, "host", *host ? host : "network",
	       FORMAT("the sandbox has no network, so %s does not resolve.",
		      *host ? host : "a name"),
	       allow_host(hints, host));
}

static void
explain_unwatched(struct hints hints, UNUSED enum finding_kind kind, UNUSED const char *subject)
{
	result_say(hints.result, "--why cannot watch a command here, so hints may be missing. It "
				 "needs the native engine, outside any other sandbox.");
}

/* The surest first, since a result has room for few. */
static const struct {
	enum finding_kind kind;
	void (*explain)(struct hints hints, enum finding_kind kind, const char *subject);
} explainers[] = {
	{ FINDING_CLOSED, explain_path },  { FINDING_WRITE, explain_path },
	{ FINDING_CALL, explain_call },    { FINDING_SOCKET, explain_path },
	{ FINDING_EXEC, explain_path },    { FINDING_PROGRAM, explain_program },
	{ FINDING_HOST, explain_lookup },  { FINDING_SEARCH, explain_program },
	{ FINDING_MISSING, explain_path }, { FINDING_UNWATCHED, explain_unwatched },
};

/* Of one kind the newest come first, since a command stops at what it cannot do without. */
void
hints_add_findings(struct hints hints, const struct findings *findings)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct strings entries = { 0 };

	if (!hints.plan->origin.level || hints.plan->rung == 0 ||
	    !(has_failed(hints) || hints.command->why))
		return;
	FOR_EACH_FINDING(entry, findings)
		if (*entry > FINDING_SOCKET || (*entry && entry[1] == '/'))
			strings_add(&arena, &entries, entry);
	FOR_EACH(row, explainers)
		for (size_t i = entries.count; i-- > 0;)
			if (entries.items[i][0] == (char)row->kind)
				row->explain(hints, row->kind, FORMAT("%s", entries.items[i] + 1));
}

void
hints_add_limit(struct hints hints, enum limit limit, uint64_t value, const char *message)
{
	const char *key = limit_kinds[limit].key;
	bool is_levels = value != LIMIT_NONE && value == hints.plan->origin.limits[limit];

	add(hints, "limit", key, message,
	    is_levels ? FORMAT("%s = %s", key, limit_text(limit, 2 * value).text) : NULL);
}

static const char *
twice_the_budget(struct hints hints, const struct plan_egress *grant, bool of_bytes)
{
	uint64_t period = of_bytes ? grant->bytes_refill_ms : grant->requests_refill_ms;
	struct units_text amount =
		of_bytes ? units_size(2 * grant->bytes) : units_count(2 * MAX(grant->requests, 1));

	return policy_join_budget(&hints.command->arena, FORMAT("%s", amount.text), period);
}

static struct remedy
raise_budget(struct hints hints, const char *key, const char *grant)
{
	FOR_EACH_IN(each, hints.plan->egress) {
		const char *more;

		if (!same(each->grant ?: "", grant ?: ""))
			continue;
		more = twice_the_budget(hints, each, same(key, "bytes"));
		return (struct remedy){ .flags = FORMAT("--%s %s", key, more),
					FORMAT("%s = %s", key, more),
					policy_name_section(&hints.command->arena, "grant",
							    grant ?: "NAME") };
	}
	return (struct remedy){ .otherwise = "Ask a human to raise it." };
}

void
hints_add_denial(struct hints hints, const struct result_denial *denial, const json_t *details)
{
	json_int_t port = json_integer_value(json_object_get(details, "port"));
	const char *kind = denial->kind, *host = denial->host, *note = "";
	struct remedy remedy;

	if (port != 0 && port != PLAN_HTTPS_PORT)
		host = FORMAT("%s:%d", host, (int)port);
	if (MATCHES("@(requests|bytes)", kind)) {
		advise(hints, "budget", kind, FORMAT("the budget of %s is spent.", kind),
		       raise_budget(hints, kind, json_get_text(details, "grant")));
	} else if (MATCHES("@(host|path|method)", kind)) {
		remedy = allow_host(hints, host);
		if (same(json_get_text(details, "method") ?: "", "DNS"))
			note = " Anything but HTTPS needs a grant's `tcp`.";
		if (same(kind, "method") && remedy.line)
			remedy.section = FORMAT("%s that has no `methods`", remedy.section);
		advise(hints, "host", host,
		       FORMAT(same(kind, "host") ? "%s is not allowed.%s"
						 : "this request to %s is not allowed.%s",
			      host, note),
		       remedy);
	} else {
		add(hints, "egress", host, denial->reason, NULL);
	}
}

/* A host may be denied before the source is known here, and no flag gives one back. */
void
hints_heed_sources(struct hints hints)
{
	const struct mark *met = marks_first_source(&hints.result->marks);

	FOR_EACH_IN(hint, hints.result->hints)
		if (met && same(hint->kind, "host") && hint->policy)
			hint->message = FORMAT(
				"this request to %s is not allowed in a session that has met the "
				"source %s. To allow it, %sput `%s` in %s.",
				hint->subject, escape(hints, met->source), ask_a_human(hints),
				hint->policy, escape(hints, own_grant(hints)));
}

/* A limit and the proxy's other denials have been said in the same words. */
const char *
hints_line(struct hints hints, const struct result_hint *hint)
{
	if (!(has_failed(hints) || hints.command->why) || MATCHES("@(limit|egress)", hint->kind))
		return NULL;
	return FORMAT("hint: %s", hint->message);
}
