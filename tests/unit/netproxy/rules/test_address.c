/* The address rule, as a function: nothing here opens a socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>

#include "base/text.h"
#include "netproxy/rules/rules.h"

#define PUBLIC "public"

static const struct {
	const char *kind;
	bool can_be_pinned;
	const char *addresses;
} cases[] = {
	{ PUBLIC, true,
	  "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
	  "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 "
	  "198.20.0.0 223.255.255.255 2001:200::1 2600::1 2a00::1" },
	{ "loopback", true, "127.0.0.1 127.255.255.255 ::1" },
	{ "unspecified", true, "0.0.0.0 0.1.2.3 ::" },
	{ "private", true,
	  "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.0 "
	  "100.127.255.255 fc00::1 fdff::1 fec0::1" },
	{ "multicast", true, "224.0.0.1 239.255.255.255 ff02::1" },
	{ "reserved", true,
	  "192.0.0.1 192.0.2.1 192.88.99.1 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 "
	  "240.0.0.0 255.255.255.255 100::1 2001:2::1 2001:db8::1 3fff::1 5f00::1" },
	{ "link-local", false, "169.254.0.0 169.254.170.2 169.254.255.255 fe80::1 febf::1" },
	{ "cloud metadata", false,
	  "169.254.169.254 100.100.100.200 100.96.0.96 168.63.129.16 192.0.0.192 fd00:ec2::254 "
	  "fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:100::100:200 fd00:42::42 "
	  "fd00:a9fe:a9fe::1 100.80.80.80" },
};

static const char *
kind_of_six(struct in6_addr bytes, bool pinned)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_addr = bytes };

	return address_refusal((struct sockaddr *)&address, pinned) ?: PUBLIC;
}

static const char *
kind_of(const char *text, bool pinned)
{
	struct sockaddr_in four = { .sin_family = AF_INET };
	struct in6_addr six;

	if (inet_pton(AF_INET, text, &four.sin_addr) == 1)
		return address_refusal((struct sockaddr *)&four, pinned) ?: PUBLIC;
	assert_int_equal(inet_pton(AF_INET6, text, &six), 1);
	return kind_of_six(six, pinned);
}

static void
check_carried(const char *text, const char *kind, const char *pinned_kind)
{
	static const struct {
		const char *form;
		size_t at;
		bool inverted, never_public;
	} forms[] = {
		{ "::ffff:0:0", 12, false, false },
		{ "64:ff9b::", 12, false, false },
		{ "2002::1", 2, false, false },
		{ "::ffff:0:0:0", 12, false, true },
		{ "::", 12, false, true },
		{ "64:ff9b:1::", 12, false, true },
		{ "64:ff9b:1::", 9, false, true },
		{ "2001:0:b00:1::", 12, true, true },
		{ "2001::f4ff:fffe", 4, false, true },
	};
	uint32_t four;

	if (inet_pton(AF_INET, text, &four) != 1)
		return;
	FOR_EACH(form, forms) {
		uint32_t carried = form->inverted ? ~four : four;
		struct in6_addr six;

		assert_int_equal(inet_pton(AF_INET6, form->form, &six), 1);
		memcpy(six.s6_addr + form->at, &carried, sizeof(carried));
		assert_string_equal(kind_of_six(six, true), pinned_kind);
		if (form->never_public)
			assert_string_not_equal(kind_of_six(six, false), PUBLIC);
		else
			assert_string_equal(kind_of_six(six, false), kind);
	}
}

static void
each_address_has_its_kind_in_every_form(void **state UNUSED)
{
	FOR_EACH(row, cases) {
		const char *pinned_kind = row->can_be_pinned ? PUBLIC : row->kind;
		char list[512], *rest = list;

		text_copy(list, sizeof(list), row->addresses);
		for (const char *text; (text = strsep(&rest, " "));) {
			if (!same(kind_of(text, false), row->kind))
				fail_msg("%s is taken for %s", text, kind_of(text, false));
			assert_string_equal(kind_of(text, true), pinned_kind);
			check_carried(text, row->kind, pinned_kind);
		}
	}
}

static void
other_families_are_refused(void **state UNUSED)
{
	struct sockaddr_storage address = { .ss_family = AF_UNIX };

	assert_non_null(address_refusal((struct sockaddr *)&address, true));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_address_has_its_kind_in_every_form),
		cmocka_unit_test(other_families_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
