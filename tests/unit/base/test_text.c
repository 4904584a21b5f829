/* base/text.h, and the part of base/path.h that is only about text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base64.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

static void
only_well_formed_utf8_passes(void **state UNUSED)
{
	static const char *const good[] = { "", "a\n", "\u0142\u20ac\U0001f41d",
					    "\xf4\x8f\xbf\xbf" };
	static const char *const bad[] = {
		"\x80",
		"\xff",
		"\xc5",
		"\xc5z",
		"\xc0\xaf",
		"\xe0\x80\xaf",
		"\xed\xa0\x80",
		"\xf4\x90\x80\x80",
		"\xf8\x88\x80\x80\x80",
	};

	FOR_EACH(text, good)
		assert_true(text_is_utf8(*text, strlen(*text)));
	FOR_EACH(text, bad)
		assert_false(text_is_utf8(*text, strlen(*text)));
	assert_false(text_is_utf8("\u0142", 1));
}

static void
text_cannot_steer_a_terminal(void **state UNUSED)
{
	AUTO_FREE char *escaped = text_escape("\u0142\033[2J\n\x7f\xc2\x9b\xe2\x80\xa8\xff");

	assert_string_equal(escaped, "\u0142\\x1b[2J\\x0a\\x7f\\xc2\\x9b\\xe2\\x80\\xa8\\xff");
}

static void
bad_bytes_are_replaced_for_json(void **state UNUSED)
{
	AUTO_FREE char *text = text_to_utf8("\u0142\n\xffz\xc5");

	assert_string_equal(text, "\u0142\n\ufffdz\ufffd");
}

static void
a_copy_always_ends(void **state UNUSED)
{
	char to[4];

	text_copy(to, sizeof(to), "abcdef");
	assert_string_equal(to, "abc");
	text_copy(to, sizeof(to), to + 1);
	assert_string_equal(to, "bc");
}

static void
within_means_whole_components(void **state UNUSED)
{
	assert_true(path_is_within("/a", "/a"));
	assert_true(path_is_within("/a/b", "/a"));
	assert_true(path_is_within("/a", "/"));
	assert_true(path_is_within("/", "/"));
	assert_false(path_is_within("/ab", "/a"));
	assert_false(path_is_within("/a", "/a/b"));
	assert_false(path_is_within("/", "/a"));
}

static void
base64_goes_there_and_back(void **state UNUSED)
{
	static const char *const spelled[] = { "", "/w==", "/wA=", "/wA+", "/wA+YQ==" };
	static const char bytes[] = "\xff\0>a";
	static const char *const wrong[] = { "A", "AA=", "AAAA=", "A A=", "-_-_" };

	for (size_t length = 0; length < COUNT_OF(spelled); length++) {
		AUTO_BUFFER struct buffer text = { .limit = 8 };
		AUTO_BUFFER struct buffer back = { .limit = 4 };

		assert_int_equal(base64_encode(bytes, length, &text), 0);
		assert_string_equal(buffer_bytes(&text), spelled[length]);
		assert_int_equal(base64_decode(spelled[length], &back), 0);
		assert_int_equal(buffer_length(&back), length);
		assert_memory_equal(buffer_bytes(&back), bytes, length);
	}
	FOR_EACH(text, wrong)
		assert_true(base64_decode(*text, &(struct buffer){ 0 }) == -EINVAL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(base64_goes_there_and_back),
		cmocka_unit_test(only_well_formed_utf8_passes),
		cmocka_unit_test(text_cannot_steer_a_terminal),
		cmocka_unit_test(bad_bytes_are_replaced_for_json),
		cmocka_unit_test(a_copy_always_ends),
		cmocka_unit_test(within_means_whole_components),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
