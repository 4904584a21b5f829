/* The shape of a plan's mounts. What a caller sees is tested in tests/e2e/test_request.py. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/path.h"
#include "policy/request/location.h"
#include "policy/request/request.h"

#include <cmocka.h>

#define LIST(...)                                                                                  \
	{                                                                                          \
		(char *[]){ __VA_ARGS__, NULL }, COUNT_OF(((char *[]){ __VA_ARGS__ }))             \
	}

static struct arena arena;
static struct sandbox_plan plan;
static struct command_plan command;
static const char *top;

static const char *
at(const char *path)
{
	return arena_printf(&arena, "%s/%s", top, path);
}

static void
make(const char *path)
{
	AUTO_CLOSE int fd = path_make_directory(path, 0755);

	assert_true(fd >= 0);
}

static void
make_link(const char *path, const char *text)
{
	assert_int_equal(symlink(text, path), 0);
}

static int
enter(UNUSED void **state)
{
	char name[] = "/tmp/osabox-request-XXXXXX";

	assert_non_null(mkdtemp(name));
	top = location_find(&arena, name).real;
	assert_int_equal(chdir(top), 0);
	make("work");
	clearenv();
	setenv("HOME", at("home"), 1);
	plan_init(&plan);
	return 0;
}

static int
remove_entry(const char *path, UNUSED const struct stat *found, UNUSED int type,
	     UNUSED struct FTW *where)
{
	return remove(path);
}

static int
leave(UNUSED void **state)
{
	int status = nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	plan_free(&plan);
	arena_free(&command.arena);
	command = COMMAND_PLAN_EMPTY;
	arena_free(&arena);
	return status;
}

static int
decide(struct request request)
{
	struct policy policy;
	int status;

	assert_int_equal(policy_load(NULL, &policy), 0);
	request.workdir = request.workdir ? request.workdir : "work";
	request_note_caller(&request);
	status = request_plan(&request, &policy, &plan, &command);
	policy_free(&policy);
	return status;
}

/* The steps below the test's directory, as "rw work, protect work/x". */
static const char *
steps(void)
{
	static const char *const kinds[PLAN_MOUNT_KIND_COUNT] = {
		[PLAN_BIND] = "ro",
		[PLAN_SYMLINK] = "link",
		[PLAN_PROTECT] = "protect",
		[PLAN_HIDE] = "hide",
	};
	struct strings words = { 0 };

	FOR_EACH_IN(step, plan.mounts) {
		if (!path_is_within(step->target, top))
			continue;
		assert_true(step->kind != PLAN_BIND || (step->flags & PLAN_RESOLVED));
		strings_add(&arena, &words,
			    arena_printf(&arena, "%s %s",
					 step->flags & PLAN_WRITABLE ? "rw" : kinds[step->kind],
					 step->target + strlen(top) + 1));
	}
	return strings_join(&arena, &words, ", ");
}

static void
locations_agree_with_realpath(UNUSED void **state)
{
	static const char *const paths[] = {
		".",    "/",       "/..",       "a//b/", "a/./b/..",
		"down", "down/..", "down/../b", "whole", "twice",
	};

	make("a/b");
	make_link("down", "a/b");
	make_link("whole", at("a"));
	make_link("twice", "down/../../whole/b");
	FOR_EACH(path, paths) {
		AUTO_FREE char *expected = realpath(*path, NULL);
		struct location location = location_find(&arena, *path);

		assert_int_equal(location.status, 0);
		assert_string_equal(location.real, expected);
	}
	assert_int_equal(location_find(&arena, "twice").links.count, 3);
}

static void
locations_that_lead_nowhere(UNUSED void **state)
{
	make_link("dangling", "work/not/there");
	make_link("loop", "loop");
	assert_int_equal(location_find(&arena, "dangling/x").status, -ENOENT);
	assert_string_equal(location_find(&arena, "dangling/x").real, at("work/not/there/x"));
	assert_int_equal(location_find(&arena, "loop").status, -ELOOP);
	assert_int_equal(location_find(&arena, "").status, -ENOENT);
	assert_int_equal(location_find(&arena, arena_printf(&arena, "%09000d", 0)).status,
			 -ENAMETOOLONG);
}

static void
parents_are_mounted_first(UNUSED void **state)
{
	make("a/b/c/d");
	make("a-b");
	assert_int_equal(decide((struct request){ .level = "light",
						  .workdir = "a/b",
						  .read_only = LIST("a/b/c", "a-b", "a", "a/"),
						  .writable = LIST("a/b/c/d") }),
			 0);
	assert_string_equal(steps(), "ro a, ro a-b, rw a/b, ro a/b/c, protect a/b/c, rw a/b/c/d");
}

static void
read_only_wins_on_one_path(UNUSED void **state)
{
	assert_int_equal(decide((struct request){ .level = "light",
						  .read_only = LIST("work"),
						  .writable = LIST("work") }),
			 0);
	assert_string_equal(steps(), "ro work");
}

static void
covers_come_after_every_bind(UNUSED void **state)
{
	make("work/.git/hooks");
	make("work/state/osabox");
	setenv("XDG_STATE_HOME", at("work/state"), 1);
	assert_int_equal(decide((struct request){ .writable = LIST("work/.git/hooks") }), 0);
	assert_string_equal(steps(), "rw work, rw work/.git/hooks, protect work/.git/hooks, "
				     "protect work/.git/config, hide work/state/osabox");
}

static void
a_trusted_link_is_repeated_once(UNUSED void **state)
{
	make("real/x");
	make("real/y");
	make_link("name", "real");
	assert_int_equal(
		decide((struct request){ .level = "light", .read_only = LIST("name/x", "name/y") }),
		0);
	assert_string_equal(steps(), "link name, ro real/x, ro real/y, rw work");
}

static void
rung_0_has_only_a_timeout(UNUSED void **state)
{
	assert_int_equal(decide((struct request){ .level = "host", .workdir = "/" }), 0);
	assert_int_equal(plan.engine, PLAN_ENGINE_NONE);
	assert_int_equal(plan.mounts.count, 0);
	assert_int_equal(plan.uid, geteuid());
	assert_string_equal(command_get_variable(&command, "HOME"), at("home"));
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		assert_int_equal(plan.limits[limit], limit == LIMIT_TIMEOUT ? 60000 : LIMIT_NONE);
}

static void
a_refused_plan_still_knows_planted_links(UNUSED void **state)
{
	const char *name;
	AUTO_CLOSE int fd = -1;

	make("out");
	make("victim");
	make_link("trusted", "victim");
	make_link("work/planted", "../victim");
	make_link("out/planted", "../victim");
	assert_int_equal(request_open_parent(&plan, "work/planted/r", &name), -ELOOP);
	assert_int_equal(decide((struct request){ .agent = "", .writable = LIST("out") }), -EINVAL);
	assert_int_equal(request_open_parent(&plan, "work/planted/r", &name), -ELOOP);
	assert_int_equal(request_open_parent(&plan, "out/planted/r", &name), -ELOOP);
	assert_int_equal(request_open_parent(&plan, "out/", &name), -EISDIR);
	fd = request_open_parent(&plan, "trusted/r", &name);
	assert_true(fd >= 0);
	assert_string_equal(name, "r");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, enter, leave)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(locations_agree_with_realpath), TEST(locations_that_lead_nowhere),
		TEST(parents_are_mounted_first),     TEST(read_only_wins_on_one_path),
		TEST(covers_come_after_every_bind),  TEST(a_trusted_link_is_repeated_once),
		TEST(rung_0_has_only_a_timeout),     TEST(a_refused_plan_still_knows_planted_links),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
