/* Targets, and what grants permit. Entries pass through the policy reader, as real ones do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>

#include "netproxy/rules/rules.h"
#include "policy/policy.h"

static struct sandbox_plan plan;
static struct ruling ruling;

static int
reset(void **state UNUSED)
{
	plan_free(&plan);
	plan_init(&plan);
	return 0;
}

static void
allow(struct strings *list, const char *entries)
{
	char *rest = arena_copy(&plan.arena, entries);

	for (const char *entry; (entry = strsep(&rest, ","));) {
		assert_int_equal(policy_check_allow(&plan.arena, entry, &entry), 0);
		strings_add(&plan.arena, list, entry);
	}
}

static struct plan_egress *
add_grant(const char *name, const char *entries, const char *method)
{
	struct plan_egress *grant = ARENA_APPEND(&plan.arena, plan.egress);

	grant->grant = name;
	if (entries)
		allow(&grant->allow, entries);
	if (method)
		strings_add(&plan.arena, &grant->methods, method);
	return grant;
}

static const struct target *
target_of(const char *authority)
{
	static struct target target;

	assert_int_equal(target_parse(authority, strlen(authority), 443, &target), 0);
	return &target;
}

/* `verdict` is the grant's name, or the reason of a refusal. */
static void
expect(const char *verdict, const char *method, const char *authority, const char *path)
{
	rules_judge(&plan, target_of(authority), method, path, &ruling);
	if (!same(ruling.grant ? ruling.grant->grant : ruling.reason, verdict))
		fail_msg("%s %s%s is not \"%s\": %s", method, authority, path, verdict,
			 ruling.message);
	assert_true(ruling.grant || *ruling.message);
}

static void
a_target_has_one_spelling(void **state UNUSED)
{
	static const char *const good[][2] = {
		{ "A.Test.:443", "a.test" },
		{ "a.test:8443", "a.test:8443" },
		{ "_x.a-b.test", "_x.a-b.test" },
		{ "192.0.2.1", "192.0.2.1" },
		{ "[2001:DB8:0::1]:1", "[2001:db8::1]:1" },
	};
	static const char *const bad[] = {
		"",
		".",
		"a.test..",
		".a.test",
		"a..test",
		"a.test@b.test",
		"a .test",
		"a.test:0",
		"a.test:65979",
		"a.test:",
		"a.test:+443",
		"a.test:443:1",
		"a.test:4294967739",
		"a.test/",
		"*.a.test",
		"a%2etest",
		"\u00e4.test",
		"127.1",
		"2130706433",
		"0x7f000001",
		"0177.0.0.1",
		"::1",
		"[::1",
		"[",
		"[]",
		"[fe80::1%lo]",
		"[::1]x",
		"[a.test]",
		"a\r\n",
	};
	char name[300];
	struct target target;

	FOR_EACH(pair, good)
		assert_string_equal(target_text(target_of((*pair)[0])).text, (*pair)[1]);
	FOR_EACH(text, bad)
		if (target_parse(*text, strlen(*text), 443, &target) != -EINVAL)
			fail_msg("\"%s\" passes", *text);
	assert_int_equal(target_parse("a.test\0b.test", 13, 443, &target), -EINVAL);
	for (size_t i = 0; i < sizeof(name); i++)
		name[i] = i % 50 == 49 ? '.' : 'a';
	for (size_t length = 251; length <= sizeof(name); length++)
		assert_int_equal(target_parse(name, length, 443, &target) == 0, length <= 253);
}

static void
hosts_and_ports_match_whole(void **state UNUSED)
{
	static const char *const allowed[] = {
		"a.test",        "x.w.test",  "x.y.w.test",    "p.test:8443",
		"x.q.test:8443", "192.0.2.1", "[2001:db8::1]",
	};
	static const char *const refused[] = {
		"xa.test",    "a.test.b.test", "x.a.test",      "a.test:8443",
		"w.test",     "xw.test",       "x.w.test:8443", "p.test",
		"p.test:844", "x.q.test",      "192.0.2.10",    "[2001:db8::2]",
	};

	add_grant("web", "A.test:443,*.w.test,p.test:8443,*.q.test:8443,192.0.2.1,[2001:db8::1]",
		  NULL);
	FOR_EACH(host, allowed)
		expect("web", "GET", *host, "/");
	FOR_EACH(host, refused)
		expect("host", "GET", *host, "/");
}

static void
paths_match_by_whole_segments(void **state UNUSED)
{
	static const char *const allowed[] = {
		"/docs",    "/docs/",     "/docs/a/b.html", "/d%6Fcs/a%20b", "/docs?x=/../;%2f",
		"/docs/.a", "/docs/a..b", "/docs/a%2ehtml", "/docs/100%25",  "/%c5%bc/x",
		"/\u017c",  "/%40me/x",
	};
	static const char *const refused[] = {
		"/", "/doc", "/docs2", "/Docs/", "/x/docs", "/?/docs"
	};

	add_grant("web", "a.test/docs/,a.test/\u017c,a.test/@me", NULL);
	FOR_EACH(path, allowed)
		expect("web", "GET", "a.test", *path);
	FOR_EACH(path, refused)
		expect("path", "GET", "a.test", *path);
}

static void
ambiguous_paths_need_the_whole_host(void **state UNUSED)
{
	static const char *const paths[] = {
		"/docs/../admin",
		"/docs/%2e%2e/admin",
		"/docs/.%2E/admin",
		"/docs/..",
		"/docs/..?x",
		"/docs/./x",
		"/docs/..%2fadmin",
		"/docs%2Fx",
		"/docs/..\\admin",
		"/docs/..%5cadmin",
		"/docs/..;/admin",
		"/docs/..%3b/admin",
		"/docs;x/y",
		"/docs/%252e%252e/admin",
		"/docs/%25%32%65./admin",
		"/docs/%%32e./admin",
		"/docs/%u002e./admin",
		"//docs/x",
		"/docs//x",
		"/docs/%c0%ae%c0%ae/admin",
		"/docs/..%20/admin",
		"/docs/..%00/admin",
		"/docs/.%09./admin",
		"/docs/..%3f",
		"/docs/#/../x",
		"/docs/%ef%bc%8e%ef%bc%8e/admin",
		"/docs/%",
		"/@scope%2fname",
	};

	add_grant("web", "a.test/docs,whole.test/docs,whole.test", NULL);
	FOR_EACH(path, paths) {
		expect("path", "GET", "a.test", *path);
		assert_non_null(strstr(ruling.message, "read in different ways"));
		expect("web", "GET", "whole.test", *path);
	}
	expect("web", "OPTIONS", "whole.test", "*");
	expect("path", "OPTIONS", "a.test", "*");
	expect("path", "GET", "whole.test", "https://b.test/");
	expect("path", "GET", "whole.test", "/a b");
	expect("path", "GET", "whole.test", "");
}

static void
grants_do_not_pool(void **state UNUSED)
{
	add_grant("read", "a.test", "GET");
	add_grant("send", "b.test,a.test/inbox", "POST");
	expect("read", "GET", "a.test", "/inbox");
	expect("send", "POST", "a.test", "/inbox/1");
	expect("method", "POST", "a.test", "/other");
	expect("method", "get", "a.test", "/");
	expect("method", "GET", "b.test", "/x?token=1");
	assert_string_equal(ruling.message, "the method GET is not allowed for b.test/x. Allowed: "
					    "POST. Ask a human to add it to [grant send].");
}

static void
methods_do_not_reach_a_tunnel(void **state UNUSED)
{
	struct plan_egress *grant = add_grant("web", "a.test", "GET");

	allow(&grant->tunnel, "*.t.test");
	assert_ptr_equal(rules_find_tunnel(&plan, target_of("x.t.test")), grant);
	assert_null(rules_find_tunnel(&plan, target_of("x.t.test:22")));
	assert_null(rules_find_tunnel(&plan, target_of("a.test")));
	expect("web", "POST", "x.t.test", "/");
}

static void
a_secret_needs_its_grant_and_its_host(void **state UNUSED)
{
	struct plan_secret *secret = ARENA_APPEND(&plan.arena, plan.secrets);
	struct plan_egress *grant;

	secret->name = "key";
	allow(&secret->hosts, "api.a.test");
	add_grant("web", "*.a.test", NULL);
	grant = add_grant("api", "*.a.test", "GET");
	strings_add(&plan.arena, &grant->secrets, "key");
	assert_true(rules_give_secret(grant, secret, target_of("api.a.test")));
	assert_false(rules_give_secret(grant, secret, target_of("api.a.test:8443")));
	assert_false(rules_give_secret(grant, secret, target_of("www.a.test")));
	assert_false(rules_give_secret(plan.egress.items, secret, target_of("api.a.test")));
	expect("api", "GET", "api.a.test", "/");
	expect("web", "POST", "api.a.test", "/");
	expect("web", "GET", "www.a.test", "/");
}

static void
the_nearest_pin_wins(void **state UNUSED)
{
	struct plan_egress *grant = add_grant("web", NULL, NULL);
	struct sockaddr_storage address;
	const struct sockaddr_in *four = (void *)&address;
	const struct sockaddr_in6 *six = (void *)&address;

	strings_add(&plan.arena, &grant->resolve, "*.a.test=127.0.0.1:1");
	strings_add(&plan.arena, &grant->resolve, "x.a.test=[::1]:2");
	assert_true(rules_find_pin(grant, target_of("y.a.test:8443"), &address));
	assert_int_equal(ntohl(four->sin_addr.s_addr), INADDR_LOOPBACK);
	assert_int_equal(ntohs(four->sin_port), 1);
	assert_true(rules_find_pin(grant, target_of("x.a.test"), &address));
	assert_true(IN6_IS_ADDR_LOOPBACK(&six->sin6_addr));
	assert_int_equal(ntohs(six->sin6_port), 2);
	assert_false(rules_find_pin(grant, target_of("a.test"), &address));
}

static void
a_denial_says_what_is_allowed(void **state UNUSED)
{
	expect("host", "GET", "b.test", "/");
	assert_non_null(strstr(ruling.message, "Allowed: nothing."));
	add_grant("web", "a.test/docs,c.test", NULL);
	expect("host", "GET", "b.test", "/");
	assert_string_equal(ruling.message, "b.test is not on the allowlist. Allowed: a.test/docs, "
					    "c.test. Ask a human to add it to [grant web].");
	expect("path", "GET", "a.test", "/\x1b[2J");
	assert_null(strchr(ruling.message, '\x1b'));
	assert_non_null(strstr(ruling.message, "Allowed: a.test/docs."));
}

static void
a_long_denial_keeps_its_remedy(void **state UNUSED)
{
	struct plan_egress *grant = add_grant("web", NULL, "GET");
	char path[4096] = "/";

	memset(path + 1, 0xff, sizeof(path) - 2);
	for (int i = 0; i < 50000; i++)
		allow(&grant->allow, arena_printf(&plan.arena, "a.test/%d", i));
	expect("web", "GET", "a.test", "/49999");
	expect("host", "GET", "b.test", "/");
	assert_non_null(strstr(ruling.message, " more. Ask a human to add it to [grant web]."));
	expect("path", "GET", "a.test", path);
	assert_non_null(strstr(ruling.message, "allow the whole host."));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_target_has_one_spelling),
		cmocka_unit_test_teardown(hosts_and_ports_match_whole, reset),
		cmocka_unit_test_teardown(paths_match_by_whole_segments, reset),
		cmocka_unit_test_teardown(ambiguous_paths_need_the_whole_host, reset),
		cmocka_unit_test_teardown(grants_do_not_pool, reset),
		cmocka_unit_test_teardown(methods_do_not_reach_a_tunnel, reset),
		cmocka_unit_test_teardown(a_secret_needs_its_grant_and_its_host, reset),
		cmocka_unit_test_teardown(the_nearest_pin_wins, reset),
		cmocka_unit_test_teardown(a_denial_says_what_is_allowed, reset),
		cmocka_unit_test_teardown(a_long_denial_keeps_its_remedy, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
