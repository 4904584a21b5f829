/* secrets/swap.h. The encoded texts are as Python's base64 and urllib give them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "secrets/encoding.h"
#include "secrets/swap.h"

static char *authorization[] = { "Authorization" }, *keys[] = { "X-First", "X-Key" };
static const struct secret secrets[] = {
	{ "api", { authorization, 1 }, "placeholder-for-api-1", "k/e\"y~~~?\?\?+=0123" },
	{ "other", { keys, 2 }, "other-placeholder", "second-value" },
	{ "third", { keys, 2 }, "third", "second-value-longer" },
};

#define AUTO_SWAP __attribute__((cleanup(swap_free)))

static struct swap
swap_of_all(void)
{
	struct swap swap = { 0 };

	FOR_EACH(secret, secrets)
		swap_add(&swap, secret);
	return swap;
}

/* Gives the scrubber no more room than it asks for. */
static void
feed(struct swap *swap, const char *bytes, size_t length, bool last, struct buffer *out)
{
	out->limit = buffer_length(out) + swap_room(swap, length);
	assert_int_equal(swap_scrub(swap, bytes, length, last, out), 0);
}

static void
a_placeholder_is_replaced_only_in_its_header(void **state UNUSED)
{
	static const struct {
		const char *header, *given, *sent; /* NULL if unchanged */
	} cases[] = {
		{ "Authorization", "Bearer placeholder-for-api-1", "Bearer k/e\"y~~~?\?\?+=0123" },
		{ "AUTHORIZATION", "placeholder-for-api-1,placeholder-for-api-1",
		  "k/e\"y~~~?\?\?+=0123,k/e\"y~~~?\?\?+=0123" },
		{ "X-Other", "Bearer placeholder-for-api-1", NULL },
		{ "Authorization", "Bearer other-placeholder", NULL },
		{ "X-Key", "other-placeholder", "second-value" },
		{ "Authorization", "Basic Z2l0OnBsYWNlaG9sZGVyLWZvci1hcGktMQ==",
		  "Basic Z2l0OmsvZSJ5fn5+Pz8/Kz0wMTIz" },
		{ "Authorization", "basic  cGxhY2Vob2xkZXItZm9yLWFwaS0xOg",
		  "basic  ay9lInl+fn4/Pz8rPTAxMjM6" },
		{ "Authorization", "Basic placeholder-for-api-1", "Basic k/e\"y~~~?\?\?+=0123" },
		{ "Authorization",
		  "Basic ADpwbGFjZWhvbGRlci1mb3ItYXBpLTE=", "Basic ADprL2UieX5+fj8/Pys9MDEyMw==" },
		{ "X-Other", "Basic Z2l0OnBsYWNlaG9sZGVyLWZvci1hcGktMQ==", NULL },
		{ "Authorization", "Basic YTpiYw", NULL },
		{ "Authorization", "Basic !", NULL },
		{ "Authorization", "", NULL },
	};
	AUTO_SWAP struct swap swap = swap_of_all();

	FOR_EACH(row, cases) {
		AUTO_BUFFER struct buffer out = { .limit = 200 };

		assert_int_equal(swap_substitute(&swap, row->header, row->given, &out), 0);
		assert_string_equal(buffer_bytes(&out), row->sent ?: row->given);
	}
}

static void
a_placeholder_is_noticed_within_basic_credentials(void **state UNUSED)
{
	assert_true(swap_mentions(&secrets[2], "a third b"));
	assert_true(swap_mentions(&secrets[2], "Basic YTp0aGlyZA=="));
	assert_false(swap_mentions(&secrets[2], "Basic YTpmb3VydGg="));
}

static void
an_echo_is_scrubbed_wherever_it_lies_and_is_cut(void **state UNUSED)
{
	static const struct {
		const char *echoed, *shown;
	} cases[] = {
		{ "k/e\"y~~~?\?\?+=0123", "placeholder-for-api-1" },
		{ "ak/e\"y~~~?\?\?+=0123k/e\"y~~~?\?\?+=0123b",
		  "aplaceholder-for-api-1placeholder-for-api-1b" },
		{ "k/ek/k/e\"y~~~?\?\?+=0123", "k/ek/placeholder-for-api-1" },
		{ "k/e\"y~~~?\?\?+=012", "k/e\"y~~~?\?\?+=012" },
		{ "second-value k/e\"y~~~?\?\?+=0123", "other-placeholder placeholder-for-api-1" },
		{ "second-value-longer", "third" },
		{ "second-value-long", "other-placeholder-long" },
		{ "\"k/e\\\"y~~~?\?\?+=0123\"", "\"placeholder-for-api-1\"" },
		{ "\"k\\/e\\\"y~~~?\?\?+=0123\"", "\"placeholder-for-api-1\"" },
		{ "k/e%22y~~~%3F%3F%3F%2B%3D0123", "placeholder-for-api-1" },
		{ "k%2Fe%22y~~~%3F%3F%3F%2B%3D0123", "placeholder-for-api-1" },
		{ "k%2fe%22y~~~%3f%3f%3f%2b%3d0123", "placeholder-for-api-1" },
		{ "ay9lInl+fn4/Pz8rPTAxMjM=", "cGxhY2Vob2xkZXItZm9yLWFwaS0x" },
		{ "ay9lInl+fn4/Pz8rPTAxMjM6", "cGxhY2Vob2xkZXItZm9yLWFwaS0xOg==" },
		{ "Basic YTprL2UieX5+fj8/Pys9MDEyMw==", "Basic YTpwbGFjZWhvbGRlci1mb3ItYXBpLTE=" },
		{ "Basic YWI6ay9lInl+fn4/Pz8rPTAxMjM=", "Basic YWI6cGxhY2Vob2xkZXItZm9yLWFwaS0x" },
		{ "Basic YWJjOmsvZSJ5fn5+Pz8/Kz0wMTIz",
		  "Basic YWJjOnBsYWNlaG9sZGVyLWZvci1hcGktMQ==" },
	};
	AUTO_SWAP struct swap swap = swap_of_all();

	FOR_EACH(row, cases)
		for (int indent = 0; indent < 12; indent++) {
			AUTO_BUFFER struct buffer in = { .limit = 200 };

			buffer_printf(&in, "%*s%s", indent, "", row->echoed);
			for (size_t cut = 0; cut <= buffer_length(&in); cut++) {
				AUTO_BUFFER struct buffer out = { 0 };

				feed(&swap, buffer_bytes(&in), cut, false, &out);
				feed(&swap, buffer_bytes(&in) + cut, buffer_length(&in) - cut,
				     false, &out);
				feed(&swap, NULL, 0, true, &out);
				assert_string_equal(buffer_bytes(&out) + indent, row->shown);
			}
		}
}

static void
a_value_is_found_amid_base64_at_each_alignment(void **state UNUSED)
{
	AUTO_SWAP struct swap swap = swap_of_all();

	for (int before = 3; before < 6; before++)
		for (int for_url = 0; for_url < 2; for_url++) {
			AUTO_BUFFER struct buffer plain = { .limit = 200 };
			AUTO_BUFFER struct buffer encoded = { .limit = 200 };
			AUTO_BUFFER struct buffer out = { 0 };

			buffer_printf(&plain, "%.*s%s and more", before, "12345", secrets[0].value);
			encoding_to_base64(&plain, &encoded);
			for (const char *at = buffer_bytes(&encoded); *at; at++)
				feed(&swap,
				     for_url && *at == '+'   ? "-"
				     : for_url && *at == '/' ? "_"
							     : at,
				     1, !at[1], &out);
			for (size_t i = 6; i < 24; i++)
				assert_null(memmem(buffer_bytes(&out), buffer_length(&out),
						   buffer_bytes(&encoded) + i, 4));
		}
}

static void
only_a_possible_start_is_held_back(void **state UNUSED)
{
	static const char event[] = "data: an event\n\n";
	AUTO_SWAP struct swap swap = swap_of_all();
	AUTO_BUFFER struct buffer out = { 0 };

	feed(&swap, event, strlen(event), false, &out);
	assert_string_equal(buffer_bytes(&out), event);
	buffer_free(&out);
	feed(&swap, "1 k/e", 5, false, &out);
	assert_string_equal(buffer_bytes(&out), "1 ");
	feed(&swap, "!\n", 2, false, &out);
	assert_string_equal(buffer_bytes(&out), "1 k/e!\n");
}

static void
no_secrets_change_nothing_and_no_room_is_an_error(void **state UNUSED)
{
	AUTO_SWAP struct swap none = { 0 };
	AUTO_SWAP struct swap swap = swap_of_all();
	AUTO_BUFFER struct buffer out = { .limit = 10 };

	assert_int_equal(swap_substitute(&none, "X-Key", "third", &out), 0);
	feed(&none, "k/e", 3, false, &out);
	assert_string_equal(buffer_bytes(&out), "thirdk/e");
	assert_int_equal(swap_substitute(&swap, "X-Key", "third", &out), -EMSGSIZE);
	assert_int_equal(swap_scrub(&swap, "second-value", 12, true, &out), -EMSGSIZE);
}

static size_t
passed_at_once(const char *text)
{
	AUTO_SWAP struct swap swap = swap_of_all();
	AUTO_BUFFER struct buffer out = { 0 };

	feed(&swap, text, strlen(text), false, &out);
	return buffer_length(&out);
}

static void
what_waits_does_not_tell_a_right_guess_from_a_wrong_one(void **state UNUSED)
{
	assert_int_equal(passed_at_once("> second-va"), 2);
	assert_int_equal(passed_at_once("> second-vX"), 2);
	assert_int_equal(passed_at_once("> secXXXXXX"), 2);
	assert_int_equal(passed_at_once("> second-va\n"), 12);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_waits_does_not_tell_a_right_guess_from_a_wrong_one),
		cmocka_unit_test(a_placeholder_is_replaced_only_in_its_header),
		cmocka_unit_test(a_placeholder_is_noticed_within_basic_credentials),
		cmocka_unit_test(an_echo_is_scrubbed_wherever_it_lies_and_is_cut),
		cmocka_unit_test(a_value_is_found_amid_base64_at_each_alignment),
		cmocka_unit_test(only_a_possible_start_is_held_back),
		cmocka_unit_test(no_secrets_change_nothing_and_no_room_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
