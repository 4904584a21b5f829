/* A policy that is accepted means what its author meant. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/error.h"
#include "policy/levels.h"
#include "policy/policy.h"

#define START "[trust]\n*/* = a + g\n[level a]\nrung = 1\n"

static struct policy policy;

static void
parse(const char *text)
{
	policy_free(&policy);
	if (policy_parse(text, strlen(text), "test.ini", &policy) < 0)
		fail_msg("%s, in:\n%.500s", error_text(), text);
}

static const char *
joined(const struct strings *list)
{
	return strings_join(&policy.arena, list, "|");
}

static void
version_1_keeps_its_meaning(void **state UNUSED)
{
	static const uint64_t limits[] = { 1 << 30, 1500, 32, 90000, 64 << 20, LIMIT_NONE };
	AUTO_ARENA struct arena arena = { 0 };
	const struct policy_level *plain, *boxed;
	const struct policy_grant *files, *api, *pass;

	policy_free(&policy);
	setenv("HOME", "/home/someone/", 1);
	assert_int_equal(policy_load(arena_printf(&arena, "%s/policy/version-1.ini",
						  getenv("OSABOX_FIXTURES")),
				     &policy),
			 0);
	plain = &policy.levels.items[0], boxed = plain + 1;
	files = &policy.grants.items[0], api = files + 1, pass = files + 2;

	assert_string_equal(joined(&policy.rows.items[0].grants), "api|pass");
	assert_int_equal(policy.rows.items[0].line, 5);
	assert_int_equal(plain->engine, PLAN_ENGINE_NATIVE);
	assert_int_equal(plain->limits[LIMIT_MEMORY], 512 << 20);
	assert_int_equal(plain->limits[LIMIT_TASKS], 64);
	assert_string_equal(joined(&plain->workdirs), "/srv/work");
	assert_false(plain->require_cgroup);

	assert_int_equal(boxed->rung, 2);
	assert_int_equal(boxed->engine, PLAN_ENGINE_PODMAN);
	assert_string_equal(boxed->image, "python:3.12");
	assert_string_equal(boxed->seccomp, "/etc/profile.json");
	assert_memory_equal(boxed->limits, limits, sizeof(limits));
	assert_string_equal(joined(&boxed->workdirs), "/srv/code");
	assert_string_equal(joined(&boxed->keep_env), "LC_*|TZ");
	assert_string_equal(joined(&boxed->env), "EDITOR=vi|PAGER=less|NO_PROXY=a.test,b.test");
	assert_string_equal(joined(&boxed->protect), ".git/hooks|.env|my notes");
	assert_true(boxed->require_cgroup);

	assert_string_equal(joined(&files->archive), "/home/someone/Documents");
	assert_string_equal(joined(&files->read), "/srv/My Data|/opt");
	assert_string_equal(joined(&files->write), "/srv/out");
	assert_string_equal(joined(&api->allow), "api.example.test/v1|*.example.test:8443");
	assert_string_equal(joined(&api->methods), "GET|POST");
	assert_string_equal(joined(&api->resolve), "api.example.test=127.0.0.1:8443");
	assert_string_equal(joined(&api->secrets), "token");
	assert_string_equal(joined(&api->capabilities), "send_mail");
	assert_string_equal(api->ca_file, "/etc/test-ca.pem");
	assert_true(api->approve && api->requests.amount == 10 && api->bytes.amount == 1 << 20);
	assert_string_equal(joined(&pass->tunnel), "git.example.test");
	assert_true(!pass->approve && pass->requests.amount == 60 &&
		    pass->bytes.amount == 20 << 20);

	assert_string_equal(policy.secrets.items->env, "API_TOKEN");
	assert_string_equal(policy.secrets.items->headers.items[0], "X-Api-Key");
	assert_string_equal(joined(&policy.secrets.items->hosts), "api.example.test");
	assert_string_equal(joined(&policy.secrets.items->users), "Alice|bob");
	assert_true(policy.secrets.items->system);
	assert_string_equal(policy.upstream, "http://proxy.example.test:3128");
}

static void
every_spelling_gives_the_same_grant(void **state UNUSED)
{
	static const char *const spellings[] = {
		"[grant g]\nallow = a.test, b.test:8443\nrequests = 5",
		"[grant g]\r\nallow = a.test,\r\n b.test:8443\r\nrequests = 5\r\n",
		"[grant\u00a0g]\nallow\u00a0=\u202fa.test\n\u00a0b.test:8443\u3000# x\nrequests = "
		"5",
		"[grant g]\nallow = \"a.test, b.test:8443\"\nrequests = 5",
		"[grant g]\rallow = a.test\r b.test:8443\rrequests = 5\r",
		"\xef\xbb\xbf[grant g]\nallow = a.test\nrequests = 5\nallow = b.test:8443\n",
		"[ GRANT\tG ]\nALLOW\t=\tA.Test.,\tb.test:8443,\t\nRequests:5\n",
		"  [grant g]\n  allow = a.test\n  allow = b.test:8443\n  requests = 5\n",
		"[grant g]\nallow = a.test, b.test:8443\n\trequests = 5\n",
		"[grant g]\nallow = a.test, b.test:8443\n\trequests:5\n",
		"[grant g]\n    allow = a.test\n\tb.test:8443\n    requests=5\n",
		"[grant g]\nallow =\n  a.test # one\n\n; c.test\n  b.test:8443 ; two\nrequests = 5 "
		"#\n",
		"[grant g]# it's\nallow = 'a.test', \"b.test:8443\" # it's\nrequests = \"5\"\n",
		"[grant g] ; \xb3\xf3\x64\xbc \u201cx\u201d\nallow = "
		"a.test:443/,,b.test:8443\nrequests = 5\n",
	};
	AUTO_ARENA struct arena arena = { 0 };

	FOR_EACH(spelling, spellings) {
		parse(arena_printf(&arena, START "%s", *spelling));
		assert_string_equal(joined(&policy.grants.items->allow), "a.test|b.test:8443");
		assert_int_equal(policy.grants.items->requests.amount, 5);
	}
}

static void
variables_are_told_from_keys(void **state UNUSED)
{
	parse(START "env = A=#1;2\n  TIMEOUT=5\n  no_proxy=x\n  B='x # y', C=it's so, D=\n"
		    "  \"tasks=1\"\n  timeout = 7s\n[grant g]");
	assert_string_equal(joined(&policy.levels.items->env),
			    "A=#1;2|TIMEOUT=5|no_proxy=x|B=x # y|C=it's so|D=|tasks=1");
	assert_int_equal(policy.levels.items->limits[LIMIT_TIMEOUT], 7000);

	parse(START "  env=A=1\n  tasks=3\n[grant g]");
	assert_string_equal(joined(&policy.levels.items->env), "A=1");
	assert_int_equal(policy.levels.items->limits[LIMIT_TASKS], 3);
}

static void
quotes_hold_an_entry_or_a_list(void **state UNUSED)
{
	parse("[trust]\n*/* = 'a + g'\n[grant g]\n[level a]\nrung = 1\n"
	      "workdirs = '/a, /b', '/Doe, Jo', '/x\u00a0y'\nprotect = 'a, b', 'c,d'\n"
	      "env = 'A=1, B=2', 'C=1,2', D='1, E=2'");
	assert_string_equal(joined(&policy.rows.items->grants), "g");
	assert_string_equal(joined(&policy.levels.items->workdirs), "/a|/b|/Doe, Jo|/x\u00a0y");
	assert_string_equal(joined(&policy.levels.items->protect), "a|b|c,d");
	assert_string_equal(joined(&policy.levels.items->env), "A=1|B=2|C=1,2|D=1, E=2");
}

static void
defaults_apply_wherever_they_stand(void **state UNUSED)
{
	parse(START "keep_env =\nprotect = b\n[grant g]\n[defaults]\nkeep_env = TZ\nprotect = a, "
		    "b\ntasks = 9");
	assert_int_equal(policy.levels.items->keep_env.count, 0);
	assert_string_equal(joined(&policy.levels.items->protect), "a|b");
	assert_int_equal(policy.levels.items->limits[LIMIT_TASKS], 9);
}

static void
the_engine_follows_the_rung(void **state UNUSED)
{
	parse(START "[grant g]\n[level b]\nrung=0\n[level c]\nrung=2\n[level d]\nrung=3");
	assert_int_equal(policy.levels.items[0].engine, PLAN_ENGINE_NATIVE);
	assert_int_equal(policy.levels.items[1].engine, PLAN_ENGINE_NONE);
	assert_int_equal(policy.levels.items[2].engine, PLAN_ENGINE_NATIVE);
	assert_int_equal(policy.levels.items[3].engine, PLAN_ENGINE_GVISOR);
}

static void
the_most_specific_row_wins(void **state UNUSED)
{
	parse("[trust]\n*/* = a\n*/Web = a\n  Bot / * = a +\n  g, G\nbot/web = A\n[level "
	      "a]\nrung=1\n[grant g]");
	assert_int_equal(policy_find_row(&policy, "other", "other")->line, 2);
	assert_int_equal(policy_find_row(&policy, "*", "*")->line, 2);
	assert_int_equal(policy_find_row(&policy, "other", "WEB")->line, 3);
	assert_string_equal(joined(&policy_find_row(&policy, "BOT", "other")->grants), "g");
	assert_int_equal(policy_find_row(&policy, "bot", "web")->line, 6);
}

static void
names_are_found_or_suggested(void **state UNUSED)
{
	const struct policy_level *level = NULL;
	const struct policy_grant *grant = NULL;

	parse(START "[level strict]\nrung=2\n[grant g]\n[grant archive]");
	assert_int_equal(policy_find_level(&policy, "STRICT", &level), 0);
	assert_int_equal(level->rung, 2);
	assert_int_equal(policy_find_level(&policy, "stirct", &level), -ENOENT);
	assert_non_null(strstr(error_text(), "Did you mean \"strict\"?"));
	assert_int_equal(policy_find_grant(&policy, "Archive", &grant), 0);
	assert_string_equal(grant->name, "archive");
	assert_int_equal(policy_find_grant(&policy, "nothing-like", &grant), -ENOENT);
	assert_non_null(strstr(error_text(), "g, archive"));
}

static void
nothing_long_is_cut(void **state UNUSED)
{
	AUTO_BUFFER struct buffer text = { .limit = POLICY_SIZE_MAX };

	buffer_printf(&text, START "[grant g]\nallow = first.test");
	for (int i = 0; i < 50000; i++)
		buffer_printf(&text, ", host%d.test", i);
	buffer_printf(&text, "\n;%0999d\n[grant %0127d1]\n[grant %0127d2]\n", 0, 0, 0);
	parse(buffer_bytes(&text));
	assert_int_equal(policy.grants.items->allow.count, 50001);
	assert_string_equal(policy.grants.items->allow.items[50000], "host49999.test");
	assert_int_equal(policy.grants.count, 3);
	assert_string_equal(policy.grants.items[2].name + 126, "02");
}

static void
allow_entries_get_their_usual_spelling(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "A.Test.:443/", "a.test" },
		{ "*.a.test:0080", "*.a.test:80" },
		{ "a.test/Docs/v1/", "a.test/Docs/v1" },
		{ "a.test/\u0141%20d", "a.test/%C5%81%20d" },
		{ "192.0.2.1:8443", "192.0.2.1:8443" },
		{ "[2001:DB8:0::1]:443", "[2001:db8::1]" },
	};
	static const char *const refused[] = {
		"",
		"*",
		"*.",
		".",
		"a.*.test",
		"*a.test",
		"a..test",
		"-a.test",
		"a.test:",
		"a.test:0",
		"a.test:65979",
		"a.test:1:2",
		"a.test@b.test",
		"a.test b.test",
		"https://a.test",
		"127.1",
		"0x7f000001",
		"192.0.2.01",
		"::1",
		"[",
		"[]",
		"[::1",
		"[::1]x",
		"\u0142.test",
		"/docs",
		"a.test/a/../b",
		"a.test/.",
		"a.test//a",
		"a.test/%2E%2e",
		"a.test/%",
		"a.test/%00",
		"a.test/*",
		"a.test/a?b",
		"a.test/a\\b",
		"a.test/a,b.test",
	};
	AUTO_ARENA struct arena arena = { 0 };
	const char *normal;

	FOR_EACH(pair, cases) {
		assert_int_equal(policy_check_allow(&arena, (*pair)[0], &normal), 0);
		assert_string_equal(normal, (*pair)[1]);
	}
	FOR_EACH(entry, refused)
		if (policy_check_allow(&arena, *entry, &normal) != -EINVAL)
			fail_msg("\"%s\" was accepted", *entry);
}

static void
a_higher_rung_keeps_the_image(void **state UNUSED)
{
	struct policy_level combined;

	parse("[trust]\n*/* = a\n[level a]\nrung = 2\nimage = small\n[level b]\nrung = 3\n");
	assert_int_equal(levels_combine(&policy.arena, &(struct levels){ policy.levels.items, 2 },
					&combined),
			 0);
	assert_int_equal(combined.rung, 3);
	assert_string_equal(combined.image, "small");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_keeps_its_meaning),
		cmocka_unit_test(every_spelling_gives_the_same_grant),
		cmocka_unit_test(variables_are_told_from_keys),
		cmocka_unit_test(quotes_hold_an_entry_or_a_list),
		cmocka_unit_test(defaults_apply_wherever_they_stand),
		cmocka_unit_test(the_engine_follows_the_rung),
		cmocka_unit_test(the_most_specific_row_wins),
		cmocka_unit_test(names_are_found_or_suggested),
		cmocka_unit_test(a_higher_rung_keeps_the_image),
		cmocka_unit_test(nothing_long_is_cut),
		cmocka_unit_test(allow_entries_get_their_usual_spelling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
