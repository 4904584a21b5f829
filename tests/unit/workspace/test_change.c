#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/path.h"
#include "workspace/change.h"

static struct file_state directory = { .mode = S_IFDIR | 0755 };
static struct file_state first = { .size = 1, .content = 8, .mode = S_IFREG | 0644 };
static struct file_state second = { .size = 1, .content = 9, .mode = S_IFREG | 0644 };

#define TOP                                                                                        \
	{                                                                                          \
		"", &directory, &directory, 0, 0                                                   \
	}

static struct changes
list_of(const struct change *items, size_t count)
{
	struct changes list = { 0 };

	for (size_t i = 0; i < count; i++)
		changes_add(&list, items[i]);
	return list;
}

#define LIST(...)                                                                                  \
	list_of((struct change[]){ __VA_ARGS__ },                                                  \
		sizeof((struct change[]){ __VA_ARGS__ }) / sizeof(struct change))

static void
assert_paths(const struct changes *list, const char *expected)
{
	AUTO_CHANGE_PATH struct change_path walk = { 0 };
	AUTO_ARENA struct arena arena = { 0 };
	struct strings paths = { 0 };

	FOR_EACH_IN(change, *list)
		strings_add(&arena, &paths, change_path(&walk, change));
	assert_string_equal(strings_join(&arena, &paths, " "), expected);
}

static void
lists_merge_in_the_order_of_a_walk(UNUSED void **state)
{
	AUTO_CHANGES struct changes list =
		LIST(TOP, { "a", NULL, &directory, 1, 0 }, { "z", NULL, &first, 2, 0 });
	AUTO_CHANGES struct changes later =
		LIST(TOP, { "a-b", NULL, &first, 1, 0 }, { "z", NULL, &first, 1, 0 });

	changes_compose(&list, &later);
	assert_paths(&list, " a a/z a-b z");
}

static void
a_change_that_is_taken_back_is_none(UNUSED void **state)
{
	AUTO_CHANGES struct changes list =
		LIST(TOP, { "a", &directory, &directory, 1, 0 }, { "f", &first, &second, 2, 0 },
		     { "g", NULL, &first, 1, 0 });
	AUTO_CHANGES struct changes later =
		LIST(TOP, { "a", &directory, &directory, 1, 0 }, { "f", &second, &first, 2, 0 });

	changes_compose(&list, &later);
	changes_prune(&list, change_is_real);
	assert_paths(&list, " g");
}

static void
an_edit_between_two_changes_is_marked(UNUSED void **state)
{
	AUTO_CHANGES struct changes list =
		LIST(TOP, { "edited", NULL, &first, 1, 0 }, { "plain", NULL, &first, 1, 0 });
	AUTO_CHANGES struct changes later =
		LIST(TOP, { "edited", &second, &first, 1, 0 }, { "plain", &first, &second, 1, 0 });

	changes_compose(&list, &later);
	assert_int_equal(list.items[1].flags, CHANGE_EDITED);
	assert_int_equal(list.items[2].flags, 0);
}

static void
an_index_has_nothing_below_a_file(UNUSED void **state)
{
	AUTO_CHANGES struct changes index =
		LIST(TOP, { "a", NULL, &directory, 1, 0 }, { "f", NULL, &first, 2, 0 },
		     { "g", NULL, &first, 1, 0 });
	AUTO_CHANGES struct changes changes = LIST(TOP, { "a", &directory, &first, 1, 0 });
	AUTO_CHANGES struct changes now = changes_apply(&index, &changes);

	assert_paths(&now, " a g");
}

static void
paths_are_folded(UNUSED void **state)
{
	AUTO_ARENA struct arena arena = { 0 };

	assert_string_equal(path_normalize(&arena, "/a/b", "../c/./d//"), "/a/c/d");
	assert_string_equal(path_normalize(&arena, "/a", "/x/../../y"), "/y");
	assert_string_equal(path_normalize(&arena, "/a", "../.."), "/");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_merge_in_the_order_of_a_walk),
		cmocka_unit_test(a_change_that_is_taken_back_is_none),
		cmocka_unit_test(an_edit_between_two_changes_is_marked),
		cmocka_unit_test(an_index_has_nothing_below_a_file),
		cmocka_unit_test(paths_are_folded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
