/* The files that ship: the policy, and the manual page that describes its keys. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/fd.h"
#include "policy/built_in.h"
#include "policy/keys.h"

static char *
read_source(struct arena *arena, const char *path)
{
	AUTO_BUFFER struct buffer text = { .limit = POLICY_SIZE_MAX };
	AUTO_CLOSE int fd =
		open(arena_printf(arena, "%s/../../%s", getenv("OSABOX_FIXTURES"), path),
		     O_RDONLY | O_CLOEXEC);

	assert_int_equal(buffer_read_all(&text, fd), 0);
	return arena_copy(arena, buffer_bytes(&text));
}

static void
the_built_in_policy_is_the_shipped_file(void **state UNUSED)
{
	AUTO_ARENA struct arena arena = { 0 };

	assert_string_equal(POLICY_BUILT_IN, read_source(&arena, "policy.ini"));
}

static void
strangers_and_researchers_get_strict(void **state UNUSED)
{
	static const char *const sources[] = { "host", "sandbox", "web", "" };
	struct policy policy;

	assert_int_equal(
		policy_parse(POLICY_BUILT_IN, strlen(POLICY_BUILT_IN), "built-in", &policy), 0);
	FOR_EACH(trust, sources) {
		assert_string_equal(policy_find_row(&policy, "Researcher", *trust)->level,
				    "strict");
		assert_string_equal(policy_find_row(&policy, "stranger", *trust)->level, "strict");
		assert_int_equal(policy_find_row(&policy, "stranger", *trust)->grants.count, 0);
	}
	assert_string_equal(policy_find_row(&policy, "archivist", "host")->level, "light");
	assert_string_equal(policy_find_row(&policy, "archivist", "web")->level, "strict");
	assert_int_equal(policy_find_row(&policy, "archivist", "web")->grants.count, 0);
	policy_free(&policy);
}

/* The text under the subheading that holds `title`. */
static char *
manual_part(struct arena *arena, const char *manual, const char *title)
{
	for (const char *at = manual; (at = strstr(at, "\n## ")); at++) {
		const char *end = strstr(at + 1, "\n#");

		if (memmem(at, strcspn(at + 1, "\n") + 1, title, strlen(title)))
			return arena_copy_bytes(arena, at, end - at);
	}
	fail_msg("the manual has no part for %s", title);
	return arena_copy(arena, "");
}

static void
the_manual_lists_exactly_the_keys(void **state UNUSED)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *manual = read_source(&arena, "man/osabox-policy.5.scd");

	FOR_EACH(kind, section_kinds) {
		char *rest = manual_part(&arena, manual,
					 *kind->word ? arena_printf(&arena, "[%s", kind->word)
						     : "first section");
		struct strings described = { 0 }, known = { 0 };

		for (const char *line; (line = strsep(&rest, "\n"));)
			if (*line == '*' && strstr(line, "* = "))
				strings_add(
					&arena, &described,
					arena_copy_bytes(&arena, line + 1, strcspn(line + 1, "*")));
		FOR_EACH_IN(key, *kind)
			strings_add(&arena, &known, key->name);
		assert_string_equal(strings_join(&arena, &described, " "),
				    strings_join(&arena, &known, " "));
	}
}

static void
the_manual_gives_each_default_and_floor(void **state UNUSED)
{
	AUTO_ARENA struct arena arena = { 0 };
	const char *manual = read_source(&arena, "man/osabox-policy.5.scd");

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const struct key *key = keys_find(SECTION_LEVEL, limit_kinds[limit].key);
		const char *entry = strstr(manual, arena_printf(&arena, "\n*%s* = ", key->name));

		assert_true(starts_with(
			strstr(entry, "Default"),
			arena_printf(&arena, "Default %s, at least %s.",
				     limit_text(limit, limit_kinds[limit].fallback).text,
				     limit_text(limit, key->floor->least).text)));
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_built_in_policy_is_the_shipped_file),
		cmocka_unit_test(strangers_and_researchers_get_strict),
		cmocka_unit_test(the_manual_lists_exactly_the_keys),
		cmocka_unit_test(the_manual_gives_each_default_and_floor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
