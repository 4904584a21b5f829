#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "policy/credentials.h"
#include "run/complaints.h"
#include "run/hints.h"

static const struct plan_mount mounts[] = {
	{ PLAN_TMPFS, PLAN_WRITABLE | PLAN_NO_EXEC, .target = "/tmp" },
	{ PLAN_BIND, .source = "/usr", .target = "/usr" },
	{ PLAN_BIND, PLAN_RESOLVED, .source = "/data", .target = "/data" },
	{ PLAN_BIND, PLAN_RESOLVED | PLAN_WRITABLE, .source = "/p/work", .target = "/p/work" },
	{ PLAN_PROTECT, .target = "/p/work/.git/config" },
	{ PLAN_HIDE, PLAN_UNREADABLE, .target = "/p/work/.env" },
	{ PLAN_HIDE, PLAN_UNREADABLE, .target = "/p/work/notes" },
};

static void
an_agents_output_gives_these_hints(UNUSED void **state)
{
	static const struct {
		const char *output, *kind, *policy;
	} known[] = {
		{ "sh: 1: /tmp/a: Permission denied", "noexec", "rung = 1" },
		{ "touch: cannot touch '/data/d/f': Read-only file system", "read_only",
		  "write = /data/d" },
		{ "OSError: [Errno 30] Read-only file system: '/usr/f'", "read_only", NULL },
		{ "error: could not write .git/config: Device or resource busy", "protected",
		  "git = yes" },
		{ "cat: notes: Permission denied", "hidden", "hide = !/notes" },
		{ "cat: .env: Permission denied", "hidden", NULL },
		{ "ENOENT: no such file or directory, open '/srv/a b'", "not_shown",
		  "read = \"/srv/a b\"" },
		{ "cat: /srv/$(id): No such file or directory", "not_shown", NULL },
		{ "cat: /srv/\033[2J: No such file or directory", "not_shown", NULL },
		{ "cat: /home/u/.cargo/credentials.toml: No such file", "not_shown", NULL },
		{ "sh: 1: /opt/t/bin/t: not found", "program", "read = /opt/t" },
		{ "sh: 1: /home/u/.cargo/bin/cargo: not found", "program", "toolchains = rust" },
		{ "sh: 1: /home/u/.local/bin/t: not found", "program",
		  "read = /home/u/.local/bin" },
		{ "bash: line 1: npm: command not found", "program", "toolchains = node" },
		{ "curl: (6) Could not resolve host: a.test", "host", "allow = a.test" },
		{ "cat: typo: No such file or directory", NULL, NULL },
		{ "cat: /usr/typo: No such file or directory", NULL, NULL },
		{ "cat: /p/.git: No such file or directory", NULL, NULL },
		{ "cat: mine: Permission denied", NULL, NULL },
		{ ": not found\n'\n No such file '", NULL, NULL },
	};
	struct sandbox_plan plan = {
		.origin = { "built-in", "a", "t", .level = "strict" },
		.engine = PLAN_ENGINE_NATIVE,
		.rung = 2,
		.workdir = "/p/work",
		.mounts = { (struct plan_mount *)mounts, COUNT_OF(mounts) },
	};

	setenv("HOME", "/home/u", 1);
	FOR_EACH(row, known) {
		struct command_plan command = COMMAND_PLAN_EMPTY;
		struct result result = { .exit_code = 1 };
		const struct result_hint *hint = result.hints.items;
		struct findings findings = { 0 };

		complaints_find(row->output, strlen(row->output), plan.workdir, &findings);
		hints_add_findings((struct hints){ &plan, &command, &result }, &findings);
		if (!same(hint->kind ?: "", row->kind ?: "") ||
		    !same(hint->policy ?: "", row->policy ?: ""))
			fail_msg("%s gives %s", row->output, hint->message ?: "no hint");
		assert_true(!hint->kind || !strchr(hint->message, '\033'));
		arena_free(&command.arena);
	}
}

/* A person would get no hint, since the host lacks the file. */
static void
a_model_with_no_row_learns_nothing_of_the_host(UNUSED void **state)
{
	struct sandbox_plan plan = { .origin = { "built-in", .level = "strict" }, .rung = 2 };
	struct command_plan command = COMMAND_PLAN_EMPTY;
	struct result result = { .exit_code = 1 };
	struct findings findings = { 0 };

	findings_add(&findings, FINDING_MISSING, "/nonexistent/a");
	hints_add_findings((struct hints){ &plan, &command, &result }, &findings);
	assert_int_equal(result.hints.count, 0);
	command.for_model = true;
	hints_add_findings((struct hints){ &plan, &command, &result }, &findings);
	assert_int_equal(result.hints.count, 1);
	assert_non_null(
		strstr(result.hints.items->message, "ask a human to use `--ro /nonexistent/a`"));
	arena_free(&command.arena);
}

static void
credentials_and_their_directories_are_known(UNUSED void **state)
{
	static const char *const closed[] = { "/",
					      "/home",
					      "/home/u",
					      "/home/v",
					      "/root",
					      "/etc",
					      "/home/u/.cargo",
					      "/home/u/.ssh/config",
					      "/home/u/.config",
					      "/home/u/.m2",
					      "/home/u/.npmrc",
					      "/srv/.env.local",
					      "/var/run/docker.sock",
					      "/etc/shadow" };
	static const char *const harmless[] = { "/home/u/.cargo/bin", "/home/u/data", "/opt/tool",
						"/etc/chromium.d", "/home/u/.m2/repository" };

	setenv("HOME", "/home/u", 1);
	FOR_EACH(path, closed)
		assert_true(credentials_by_name(*path));
	FOR_EACH(path, harmless)
		assert_false(credentials_by_name(*path));
}

static void
a_flood_of_misses_pushes_no_denial_out(UNUSED void **state)
{
	struct findings findings = { 0 };
	const char *last = NULL;
	char path[32];

	findings_add(&findings, FINDING_WRITE, "/data/f");
	for (int i = 0; i < 10000; i++) {
		snprintf(path, sizeof(path), "/missing/%d", i);
		findings_add(&findings, FINDING_MISSING, path);
	}
	FOR_EACH_FINDING(entry, &findings)
		last = entry + 1;
	assert_string_equal(findings.bytes + 1, "/data/f");
	assert_string_equal(last, path);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_agents_output_gives_these_hints),
		cmocka_unit_test(a_model_with_no_row_learns_nothing_of_the_host),
		cmocka_unit_test(credentials_and_their_directories_are_known),
		cmocka_unit_test(a_flood_of_misses_pushes_no_denial_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
