#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "workspace/git_settings.h"

#define OLD "[core]\n\tbare = false\n[alias]\n\tst = !git status\n"
#define TEXT(text) ((struct git_version){ text, false })

static enum git_verdict
judge(const char *old, const char *new)
{
	AUTO_BUFFER struct buffer mixed = { .limit = 4096 };

	return git_settings_judge(TEXT(old), TEXT(new), &mixed);
}

static void
harmless_settings_stay(UNUSED void **state)
{
	static const char *const added[] = {
		OLD "[user]\n\tname = A B\n",
		OLD "[remote \"o\"]\n\turl = https://example.test/a.git\n\tfetch = +a:b\n",
		OLD "[remote \"o\"]\n\turl = git@example.test:a.git\n",
		OLD "[remote \"o\"]\n\turl = ../a.git\n",
		OLD "[branch \"main\"]\n\tremote = o\n\tmerge = refs/heads/main\n",
		OLD "[submodule \"s\"]\n\tactive\n\tupdate = rebase\n",
		OLD "# fsmonitor = x\r\n",
	};

	FOR_EACH(text, added)
		assert_int_equal(judge(OLD, *text), GIT_KEEP_NEW);
}

static void
what_could_run_a_program_does_not(UNUSED void **state)
{
	static const char *const changed[] = {
		OLD "[core]\n\tfsmonitor = x\n",
		OLD "[CORE] FSMonitor = x\n",
		OLD "[core]\n\thooksPath = x\n",
		OLD "[core]\n\tbar = x\n",
		OLD "[include]\n\tpath = x\n",
		OLD "[remote \"o\"]\n\turl = ext::sh -c x\n",
		OLD "[remote \"o\"]\n\turl = own://x\n",
		OLD "[remote \"o\"]\n\turl = ssh://-oProxyCommand=x/\n",
		OLD "[remote \"o\"]\n\tuploadpack = x\n",
		OLD "[remote \"--upload-pack=x\"]\n\turl = a\n",
		OLD "[branch \"main\"]\n\tremote = ext::x\n",
		OLD "[submodule \"s\"]\n\tupdate = !x\n",
		OLD "[user]\n\tname = \"unfinished\n",
		"[core]\n\tbare = false\n",
	};

	FOR_EACH(text, changed)
		assert_int_equal(judge(OLD, *text), GIT_KEEP_OLD);
}

static void
a_mixed_change_keeps_its_harmless_part(UNUSED void **state)
{
	AUTO_BUFFER struct buffer mixed = { .limit = 4096 };

	assert_int_equal(git_settings_judge(
				 TEXT(OLD),
				 TEXT(OLD "[core]\npager = x\n[user]\nname = \"a\\n[core]\\\"\"\n"),
				 &mixed),
			 GIT_KEEP_MIXED);
	assert_string_equal(buffer_bytes(&mixed), "[alias]\n\tst = \"!git status\"\n"
						  "[core]\n\tbare = false\n"
						  "[user]\n\tname = \"a\\n[core]\\\"\"\n");
	assert_int_equal(judge(OLD, buffer_bytes(&mixed)), GIT_KEEP_NEW);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(harmless_settings_stay),
		cmocka_unit_test(what_could_run_a_program_does_not),
		cmocka_unit_test(a_mixed_change_keeps_its_harmless_part),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
