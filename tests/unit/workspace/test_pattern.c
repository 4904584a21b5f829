#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "workspace/pattern.h"

/* `list` has a space between patterns. A path that ends in a slash is a directory. */
static bool
matches(const char *list, const char *path, unsigned flags)
{
	AUTO_ARENA struct arena arena = { 0 };
	char *rest = arena_copy(&arena, list), *name = arena_copy(&arena, path);
	bool is_directory = name[strlen(name) - 1] == '/';
	struct strings texts = { 0 };
	struct patterns patterns;

	name[strlen(name) - is_directory] = '\0';
	for (const char *text; (text = strsep(&rest, " "));)
		strings_add(&arena, &texts, text);
	patterns = patterns_compile(&arena, &texts, flags);
	return patterns_match_path(&patterns, name, is_directory);
}

static void
patterns_match_as_in_git(UNUSED void **state)
{
	static const struct {
		const char *list, *path;
		bool matched;
	} rows[] = {
		{ ".envrc", ".envrc", true },
		{ ".envrc", "a/b/.envrc", true },
		{ ".envrc", "a/.envrc/x", true },
		{ ".envrc", "x.envrc", false },
		{ ".envrc", ".ENVRC", false },
		{ "/build", "build/x", true },
		{ "/build", "a/build", false },
		{ "build/", "build", false },
		{ "build/", "a/build/", true },
		{ "a/b", "x/a/b", false },
		{ "**/a/b", "x/a/b", true },
		{ "a/*", "a/", false },
		{ "a/*.c", "a/b/x.c", false },
		{ "a/**", "a/", false },
		{ "a/**", "a/b/c", true },
		{ "a/**/z", "a/z", true },
		{ "a/**/z", "a/b/c/z", true },
		{ "*", ".hidden", true },
		{ "x[0-9]?", "x1y", true },
		{ "\\!x", "!x", true },
		{ "\\*", "x", false },
		{ ".env.* !*.example", ".env.local", true },
		{ ".env.* !*.example", ".env.example", false },
		{ "!*.example .env.*", ".env.example", true },
		{ "a/ !a/b", "a/b", true },
		{ ".vscode/ !**/node_modules/**", "node_modules/p/.vscode/x", false },
	};

	FOR_EACH(row, rows)
		if (matches(row->list, row->path, 0) != row->matched)
			fail_msg("%s on %s", row->list, row->path);
}

static void
letter_case_can_be_ignored(UNUSED void **state)
{
	assert_true(matches(".envrc", ".EnvRC", PATTERN_ANY_CASE));
	assert_true(matches("*.sh", "X.SH", PATTERN_ANY_CASE));
}

static void
a_path_matches_only_itself(UNUSED void **state)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *pattern = pattern_for_path(&arena, "!a*/[b]\\?");

	assert_true(matches(pattern, "!a*/[b]\\?", 0));
	assert_false(matches(pattern, "!ax/b?", 0));
	assert_false(matches(pattern, "x/!a*/[b]\\?", 0));
}

static void
a_pattern_that_can_match_nothing_has_a_fault(UNUSED void **state)
{
	static const char *const faulty[] = { "", "/", "!", "a//b", "./a", "a/../b", "a\\", "~/a" };

	FOR_EACH(text, faulty)
		assert_non_null(pattern_fault(*text));
	assert_null(pattern_fault("!/a/**/b\\\\"));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_match_as_in_git),
		cmocka_unit_test(letter_case_can_be_ignored),
		cmocka_unit_test(a_path_matches_only_itself),
		cmocka_unit_test(a_pattern_that_can_match_nothing_has_a_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
