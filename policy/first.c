#include "policy/first.h"

#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/places.h"
#include "policy/built_in.h"
#include "policy/policy.h"

static const struct {
	const char *toolchain, *grant;
} registries[] = {
	{ "python", "pypi" }, { "node", "npm" },   { "rust", "crates" },
	{ "go", "goproxy" },  { "java", "maven" },
};

#define TEMPLATE                                                                                   \
	"; Who may do what. See osabox-policy(5), and run `osaboxctl policy check` after an "      \
	"edit.\n"                                                                                  \
	"\n"                                                                                       \
	"[trust]\n"                                                                                \
	"; agent/source of its input = level + grants\n"                                           \
	"; Toolchains found: %s.\n"                                                                \
	"; The grants pypi, npm, crates, goproxy, maven and github allow only downloads.\n"        \
	"coder/* = %s\n"                                                                           \
	"*/*     = strict\n"                                                                       \
	"\n"                                                                                       \
	"; The level coding is built in. To change it:\n"                                          \
	"; [level coding]\n"                                                                       \
	"; extends = coding\n"                                                                     \
	"; timeout = 30m\n"                                                                        \
	"\n"                                                                                       \
	"[level light]\n"                                                                          \
	"rung     = 1\n"                                                                           \
	"keep_env = LANG, LC_*, TZ, TERM\n"                                                        \
	"\n"                                                                                       \
	"[level sandbox]\n"                                                                        \
	"rung    = 1\n"                                                                            \
	"protect = .git/hooks, .git/config\n"                                                      \
	"\n"                                                                                       \
	"[level strict]\n"                                                                         \
	"rung    = 2\n"                                                                            \
	"protect = .git/hooks, .git/config\n"

static bool
is_installed(struct arena *arena, const struct policy_toolchain *toolchain)
{
	char *rest = arena_copy(arena, getenv("PATH") ?: PLAN_PATH);

	FOR_EACH_IN(path, toolchain->read)
		if (**path == '/' && access(*path, F_OK) == 0)
			return true;
	for (const char *directory; (directory = strsep(&rest, ":"));)
		FOR_EACH_IN(program, toolchain->programs)
			if (access(arena_printf(arena, "%s/%s", directory, *program), X_OK) == 0)
				return true;
	return false;
}

static int
find_toolchains(struct arena *arena, struct strings *found, struct strings *row)
{
	struct policy policy;
	int code = 0;

	TRY(policy_parse(POLICY_BUILT_IN, strlen(POLICY_BUILT_IN), "built-in", &policy));
	FOR_EACH(registry, registries) {
		const struct policy_toolchain *toolchain;

		code = policy_find_toolchain(&policy, registry->toolchain, &toolchain);
		if (code < 0)
			break;
		if (!is_installed(arena, toolchain))
			continue;
		strings_add(arena, found, registry->toolchain);
		strings_add(arena, row, registry->grant);
	}
	policy_free(&policy);
	return code;
}

static int
choose_path(struct arena *arena, const char **path)
{
	const char *named = getenv(POLICY_VARIABLE);
	AUTO_CLOSE int directory = -1;

	if (named && *named) {
		*path = named;
		return 0;
	}
	TRY(directory = place_open(PLACE_CONFIG));
	*path = arena_printf(arena, "%s/policy.ini", place_path(arena, PLACE_CONFIG));
	return 0;
}

static int
write_new(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	int code = fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));

	if (code == -EEXIST)
		return error_set(
			code,
			"%s exists already, and is left as it is. Add a row such as "
			"`coder/* = coding + npm` to it, or name a new file with --policy.",
			path);
	if (code == 0)
		return 0;
	if (fd >= 0)
		unlink(path);
	return error_set(code, "cannot write %s: %m. Name another file with --policy.", path);
}

int
policy_write_first(struct arena *arena, const char **path, const char **row)
{
	struct strings found = { 0 }, terms = { 0 };

	strings_add(arena, &terms, "coding");
	TRY(find_toolchains(arena, &found, &terms));
	*row = strings_join(arena, &terms, " + ");
	if (!*path)
		TRY(choose_path(arena, path));
	return write_new(*path,
			 arena_printf(arena, TEMPLATE,
				      found.count ? strings_join(arena, &found, ", ") : "none",
				      *row));
}
