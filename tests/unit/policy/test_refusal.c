/* A policy that is refused names its file, its line and the cause. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/error.h"
#include "policy/policy.h"

#define LEVEL "[trust]\n*/* = a\n[level a]\nrung = 1\n"            /* what follows is on line 5 */
#define GRANT "[trust]\n*/* = a\n[level a]\nrung = 1\n[grant g]\n" /* on line 6 */
#define TRUST "[level a]\nrung = 1\n[grant web]\n[trust]\n"        /* on line 5 */

struct refusal {
	const char *text;
	unsigned line;
	const char *cause;
};

static const struct refusal characters[] = {
	{ LEVEL "protect = .env\u200b", 5, "invisible" },
	{ LEVEL "protect = \u201c.env\u201d", 5, "curly quote" },
	{ LEVEL "protect = pre\u2013commit", 5, "dash" },
	{ LEVEL "protect = \xb3\xf3", 5, "not UTF-8" },
	{ LEVEL "; note\u2028memory = 1G", 5, "line separator" },
	{ LEVEL "protect = \033[2J", 5, "control character 0x1b" },
	{ "[trust]\r\n\r\r\n\nx", 5, "key = value" },
};

static const struct refusal shapes[] = {
	{ "", 1, "no */* row" },
	{ "memory = 1G", 1, "Move it to [defaults]" },
	{ "version = 2\n[future]", 1, "newer" },
	{ "version = 0", 1, "number of the format" },
	{ LEVEL "version = 1", 5, "above the first section" },
	{ LEVEL "[level b", 5, "closing ]" },
	{ LEVEL "[level b] rung = 1", 5, "after the ]" },
	{ LEVEL "[levle b]", 5, "Did you mean \"level\"?" },
	{ LEVEL "[]", 5, "unknown section" },
	{ LEVEL "[level]", 5, "takes a name" },
	{ LEVEL "[defaults x]", 5, "takes no name" },
	{ LEVEL "[level b c]", 5, "one word" },
	{ LEVEL "[level b]", 5, "no \"rung\"" },
	{ LEVEL "[Level A]", 5, "already stands on line 3" },
	{ LEVEL "[trust]", 5, "already stands on line 1" },
	{ LEVEL "RUNG = 1", 5, "already set on line 4" },
	{ LEVEL "memroy = 1G", 5, "Did you mean \"memory\"?" },
	{ LEVEL "allow = a.test", 5, "Move it to [grant NAME]" },
	{ LEVEL "x/y = a", 5, "belongs in [trust]" },
	{ LEVEL "= 1", 5, "unknown key" },
	{ LEVEL "memory 1G", 5, "key = value" },
	{ LEVEL "memory =\n  1G", 5, "no value" },
	{ LEVEL "  2", 5, "takes one value" },
	{ LEVEL "protect = a\n  memroy = 1G", 6, "Did you mean \"memory\"?" },
	{ LEVEL "protect = a\n  memroy: 1G", 6, "Did you mean \"memory\"?" },
	{ LEVEL "protect = a\n  require_cgroup", 6, "needs a value" },
	{ LEVEL "env = A=1\n  tasks=3", 6, "could be a key" },
	{ LEVEL "env = A=1,\nB=2", 6, "indent the line" },
	{ GRANT "allow = a.test,\nb.test:8443", 7, "indent the line" },
};

static const struct refusal rows[] = {
	{ TRUST "x/y = a", 4, "no */* row" },
	{ TRUST "*/* = a\nx/y = a\nX / Y = a", 7, "already stands on line 6" },
	{ TRUST "*/* = a\nx/* = a\n*/t = a\n*/u = a\nx/t = a", 8, "Add a row for x/u" },
	{ TRUST "*/* =", 5, "names no level" },
	{ TRUST "*/* = b", 5, "unknown level \"b\"" },
	{ TRUST "*/* = a\n + wbe", 6, "Did you mean \"web\"?" },
	{ TRUST "*/* = web + a", 5, "is not a level" },
	{ TRUST "*/* = a + a", 5, "is not a grant" },
	{ TRUST "*/* = a web", 5, "level + grant" },
	{ TRUST "*/* = a\n  x/y a", 6, "level + grant" },
	{ TRUST "x = a", 5, "agent/trust" },
	{ TRUST "x/y/z = a", 5, "one word" },
	{ TRUST "x/ = a", 5, "one word" },
	{ TRUST "x*/y = a", 5, "whole name" },
};

static const struct refusal values[] = {
	{ LEVEL "memory = 512", 5, "at least 4M" },
	{ LEVEL "memory = 1,5G", 5, "cannot read" },
	{ LEVEL "cpus = 0", 5, "too small" },
	{ LEVEL "tasks = 0", 5, "too small" },
	{ LEVEL "timeout = 0", 5, "too small" },
	{ LEVEL "tmp_size = 256", 5, "too small" },
	{ LEVEL "work_size = -1", 5, "cannot read" },
	{ LEVEL "require_cgroup = maybe", 5, "yes" },
	{ LEVEL "[level b]\nrung = 4", 6, "microVM" },
	{ LEVEL "[level b]\nrung = 5", 6, "virtual machine" },
	{ LEVEL "[level b]\nrung = 4294967297", 6, "0, 1, 2 or 3" },
	{ LEVEL "engine = none", 5, "does not fit" },
	{ LEVEL "engine = podman", 5, "does not fit" },
	{ LEVEL "[level b]\nrung = 3\n[defaults]\nengine = native", 8, "does not fit [level b]" },
	{ LEVEL "engine = docker", 5, "podman" },
	{ LEVEL "image = debian", 5, "rung 2 or 3" },
	{ LEVEL "seccomp = /profile", 5, "only podman" },
	{ LEVEL "workdirs =", 5, "is empty" },
	{ LEVEL "workdirs = work", 5, "start with /" },
	{ LEVEL "workdirs = ~bob/work", 5, "start with /" },
	{ LEVEL "workdirs = /a /b", 5, "commas" },
	{ LEVEL "workdirs = /home/$USER", 5, "variable" },
	{ LEVEL "protect = /etc", 5, "relative" },
	{ LEVEL "protect = a/../../b", 5, "without \"..\"" },
	{ LEVEL "protect = *.pem", 5, "wildcard" },
	{ LEVEL "protect = a b", 5, "commas" },
	{ LEVEL "protect = a;b", 5, "commas" },
	{ LEVEL "protect = a#note", 5, "comment" },
	{ LEVEL "protect = \"a", 5, "not closed" },
	{ LEVEL "protect = \"a\" \"b\"", 5, "after the closing quote" },
	{ LEVEL "keep_env = LANG TZ", 5, "commas" },
	{ LEVEL "env = A=1,2", 5, "quotes" },
	{ LEVEL "env = A=1 B=2", 5, "comma" },
	{ LEVEL "env = A=1\nenv = A=2", 6, "A is set twice" },
	{ GRANT "allow = https://a.test", 6, "scheme" },
	{ GRANT "tunnel = a.test/x", 6, "without paths" },
	{ GRANT "tunnel = a.test\nallow = b.test/x", 6, "combined with paths" },
	{ GRANT "tunnel = a.test\napprove = yes", 6, "combined with approve" },
	{ GRANT "tunnel = a.test\nsecrets = s", 6, "combined with secrets" },
	{ GRANT "methods = GTE", 6, "Did you mean \"GET\"?" },
	{ GRANT "methods =", 6, "is empty" },
	{ GRANT "requests = 0", 6, "too small" },
	{ GRANT "bytes = 20", 6, "too small" },
	{ GRANT "resolve = a.test=127.0.0.1", 6, "ADDRESS:PORT" },
	{ GRANT "resolve = a.test=b.test:443", 6, "ADDRESS:PORT" },
	{ GRANT "secrets = s", 6, "unknown secret" },
	{ LEVEL "[secret s]\nenv = A", 5, "no \"hosts\"" },
	{ LEVEL "[secret s]\nhosts = a.test", 5, "no \"env\"" },
	{ LEVEL "[secret s]\nenv = A\nhosts = a.test\nusers = bob", 8, "store = system" },
	{ LEVEL "[secret s]\nheader = A: b", 6, "names of headers" },
	{ LEVEL "[grant g]\nrequests = 5/2d", 6, "a second to a day" },
	{ LEVEL "[grant g]\nrequests = 5/", 6, "a second to a day" },
	{ LEVEL "[grant g]\nbytes = none/h", 6, "no refill" },
	{ LEVEL "[proxy]\nupstream = a.test", 6, "host:port" },
	{ LEVEL "[helper]\nconnections = 0", 6, "too small" },
};

static void
check(const struct refusal *refusal, size_t length)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct policy policy = { 0 };

	if (policy_parse(refusal->text, length, "p.ini", &policy) == 0)
		fail_msg("accepted:\n%.500s", refusal->text);
	if (!starts_with(error_text(), refusal->line
					       ? arena_printf(&arena, "p.ini:%u: ", refusal->line)
					       : "p.ini") ||
	    !strstr(error_text(), refusal->cause))
		fail_msg("wanted line %u and '%s', got '%s', for:\n%.500s", refusal->line,
			 refusal->cause, error_text(), refusal->text);
	assert_null(policy.path);
}

static void
bad_characters(void **state UNUSED)
{
	static const char utf16[] = "\xff\xfe[\0t\0", nul[] = LEVEL "\0memory = 1G";

	FOR_EACH(refusal, characters)
		check(refusal, strlen(refusal->text));
	check(&(struct refusal){ utf16, 1, "UTF-16" }, sizeof(utf16) - 1);
	check(&(struct refusal){ nul, 5, "NUL" }, sizeof(nul) - 1);
}

static void
bad_shapes(void **state UNUSED)
{
	FOR_EACH(refusal, shapes)
		check(refusal, strlen(refusal->text));
}

static void
bad_rows(void **state UNUSED)
{
	FOR_EACH(refusal, rows)
		check(refusal, strlen(refusal->text));
}

static void
bad_values(void **state UNUSED)
{
	FOR_EACH(refusal, values)
		check(refusal, strlen(refusal->text));
}

static void
check_built(struct buffer *text, unsigned line, const char *cause)
{
	check(&(struct refusal){ buffer_bytes(text), line, cause }, buffer_length(text));
	buffer_free(text);
}

static void
past_the_stated_limits(void **state UNUSED)
{
	struct buffer text = { .limit = POLICY_SIZE_MAX + 100 };

	buffer_printf(&text, LEVEL "%*s", POLICY_SIZE_MAX, "");
	check_built(&text, 0, "larger than 1M");

	buffer_printf(&text, LEVEL "[grant %0129d]", 0);
	check_built(&text, 5, "at most 128");

	buffer_printf(&text, LEVEL);
	for (int i = 0; i < POLICY_LEVELS_MAX; i++)
		buffer_printf(&text, "[level %d]\nrung = 1\n", i);
	check_built(&text, 3 + 2 * POLICY_LEVELS_MAX, "at most 256");

	buffer_printf(&text, LEVEL);
	for (int i = 0; i <= POLICY_ADDED_MAX; i++)
		buffer_printf(&text, "protect = %d\n", i);
	check_built(&text, 5 + POLICY_ADDED_MAX, "at most 512");
}

static void
a_password_is_not_repeated(void **state UNUSED)
{
	static const char text[] = LEVEL "[proxy]\nupstream = http://me:swordfish@a.test:3128";

	check(&(struct refusal){ text, 6, "password" }, strlen(text));
	assert_null(strstr(error_text(), "swordfish"));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_characters),
		cmocka_unit_test(bad_shapes),
		cmocka_unit_test(bad_rows),
		cmocka_unit_test(bad_values),
		cmocka_unit_test(past_the_stated_limits),
		cmocka_unit_test(a_password_is_not_repeated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
