#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audit/audit.h"
#include "audit/share.h"
#include "base/fd.h"

enum {
	WRITERS = 8,
	LINES = 100,
	PADDING = 30000
}; /* nearly three files' worth */

static char home[64];
static struct audit audit;

static int
set_up(UNUSED void **state)
{
	snprintf(home, sizeof(home), "/tmp/osabox-test-XXXXXX");
	if (!mkdtemp(home) || setenv("XDG_STATE_HOME", home, 1) < 0)
		return -1;
	return audit_open(&audit);
}

static int
tear_down(UNUSED void **state)
{
	char name[128];

	unlinkat(audit.directory, AUDIT_SHARE_NAME, 0);
	unlinkat(audit.directory, AUDIT_NAME, 0);
	for (int age = 1; age < AUDIT_FILES; age++) {
		snprintf(name, sizeof(name), AUDIT_NAME ".%d", age);
		unlinkat(audit.directory, name, 0);
	}
	audit_close(&audit);
	snprintf(name, sizeof(name), "%s/osabox", home);
	return rmdir(name) < 0 ? -1 : rmdir(home);
}

static int
append(struct audit *log, int writer, int number, size_t padding)
{
	AUTO_FREE char *text = memset(must(calloc(1, padding + 1)), 'x', padding);
	AUTO_JSON json_t *fields =
		json_pack("{si si ss}", "writer", writer, "number", number, "padding", text);

	return audit_append(log, "test", fields);
}

/* Every line, oldest first; one that is not JSON becomes null. */
static json_t *
history(void)
{
	int files[AUDIT_HISTORY_MAX],
		count = audit_open_history(audit.directory, AUDIT_NAME, files);
	json_t *lines = json_array();
	AUTO_FREE char *text = NULL;
	size_t size = 0;

	for (int i = 0; i < count; i++) {
		FILE *file = must(fdopen(files[i], "r"));

		while (getline(&text, &size, file) > 0) {
			json_t *line = json_loads(text, 0, NULL);

			json_array_append_new(lines, line ? line : json_null());
		}
		assert_int_equal(fclose(file), 0);
	}
	return lines;
}

static json_int_t
number_in(const json_t *lines, size_t index, const char *key)
{
	return json_integer_value(json_object_get(json_array_get(lines, index), key));
}

static void
many_writers_rotate_and_lose_nothing(UNUSED void **state)
{
	AUTO_JSON json_t *lines = NULL;
	int next[WRITERS] = { 0 }, status;

	for (int writer = 0; writer < WRITERS; writer++) {
		struct audit own = { audit.directory, -1 };

		if (fork() != 0)
			continue;
		for (int number = 0; number < LINES; number++)
			if (append(&own, writer, number, PADDING) < 0)
				_exit(1);
		_exit(0);
	}
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	assert_int_equal(faccessat(audit.directory, AUDIT_NAME ".2", F_OK, 0), 0);
	assert_int_equal(faccessat(audit.directory, AUDIT_NAME ".3", F_OK, 0), -1);
	lines = history();
	assert_int_equal(json_array_size(lines), WRITERS * LINES);
	for (size_t i = 0; i < json_array_size(lines); i++)
		assert_int_equal(number_in(lines, i, "number"),
				 next[number_in(lines, i, "writer")]++);
}

static void
only_the_newest_files_are_kept(UNUSED void **state)
{
	int files[AUDIT_HISTORY_MAX];
	char text[128] = "";

	for (int number = 0; number < AUDIT_FILES + 2; number++) {
		assert_int_equal(append(&audit, 0, number, 0), 0);
		assert_int_equal(ftruncate(audit.file, AUDIT_FILE_SIZE), 0);
	}
	assert_int_equal(audit_open_history(audit.directory, AUDIT_NAME, files), AUDIT_FILES);
	assert_true(read(files[0], text, sizeof(text) - 1) > 0);
	assert_non_null(strstr(text, "\"number\":2"));
	FOR_EACH(file, files)
		fd_close(file);
}

static void
a_torn_line_does_not_swallow_the_next(UNUSED void **state)
{
	AUTO_JSON json_t *lines = NULL;

	assert_int_equal(fd_write_all(audit.file, "{\"vers", 6), 0);
	assert_int_equal(append(&audit, 0, 7, 0), 0);
	lines = history();
	assert_int_equal(json_array_size(lines), 2);
	assert_int_equal(number_in(lines, 1, "number"), 7);
}

static void
a_log_deleted_during_a_run_is_made_again(UNUSED void **state)
{
	AUTO_JSON json_t *lines = NULL;
	struct stat status;

	assert_int_equal(unlinkat(audit.directory, AUDIT_NAME, 0), 0);
	assert_int_equal(append(&audit, 0, 7, 0), 0);
	lines = history();
	assert_int_equal(number_in(lines, 0, "number"), 7);
	assert_int_equal(fstat(audit.file, &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

static void
only_a_regular_file_will_do(UNUSED void **state)
{
	struct audit other;

	assert_int_equal(unlinkat(audit.directory, AUDIT_NAME, 0), 0);
	assert_int_equal(symlinkat("target", audit.directory, AUDIT_NAME), 0);
	assert_int_equal(audit_open(&other), -EINVAL);
	assert_int_equal(append(&audit, 0, 0, 0), -EINVAL);
	assert_int_equal(faccessat(audit.directory, "target", F_OK, 0), -1);
	assert_int_equal(unlinkat(audit.directory, AUDIT_NAME, 0), 0);
	assert_int_equal(mkfifoat(audit.directory, AUDIT_NAME, 0600), 0);
	assert_int_equal(audit_open(&other), -EINVAL);
}

static void
a_run_of_any_size_fits_a_line(UNUSED void **state)
{
	AUTO_FREE char *huge = memset(must(calloc(1, AUDIT_LINE_MAX + 1)), 1, AUDIT_LINE_MAX);
	AUTO_JSON json_t *lines = NULL;
	struct result result = { 0 };
	struct command_plan command = COMMAND_PLAN_EMPTY;
	struct sandbox_plan plan;

	plan_init(&plan);
	plan.origin.agent = plan.origin.trust = plan.origin.session = plan.workdir = huge;
	strings_add(&plan.arena, &command.argv, huge);
	assert_int_equal(audit_run(&audit, &plan, &command, &result), 0);
	plan_free(&plan);
	assert_int_equal(append(&audit, 0, 0, AUDIT_LINE_MAX), -EMSGSIZE);
	lines = history();
	assert_int_equal(json_array_size(lines), 1);
	assert_true(json_is_true(json_object_get(json_array_get(lines, 0), "argv_truncated")));
}

static bool
take(const char *session, size_t length)
{
	AUTO_JSON json_t *fields = json_pack("{ss?}", "session", session);

	return audit_share_take(audit.directory, false, fields, length);
}

static void
a_session_may_write_what_the_others_do_and_a_lead(UNUSED void **state)
{
	assert_true(take("quiet", 100));
	assert_true(take("busy", AUDIT_SHARE_LEAD));
	assert_true(take("busy", 100));
	assert_false(take("busy", 1));
	assert_true(take(NULL, 50));
	assert_true(take("busy", 50));
	assert_false(take("busy", 1));
	for (int i = 0; i < 4; i++)
		assert_true(take(NULL, AUDIT_SHARE_LEAD));
}

static void
a_new_log_or_an_unknown_count_gives_a_new_share(UNUSED void **state)
{
	AUTO_JSON json_t *fields = json_pack("{ss}", "session", "busy");

	assert_true(take("busy", AUDIT_SHARE_LEAD));
	assert_true(audit_share_take(audit.directory, true, fields, AUDIT_SHARE_LEAD));
	assert_false(take("busy", 1));
	assert_int_equal(fd_write_file(audit.directory, AUDIT_SHARE_NAME, "osashar2"), 0);
	assert_true(take("busy", 1));
}

static void
version_1_of_the_share_is_read(UNUSED void **state)
{
	AUTO_CLOSE int fixtures = open(getenv("OSABOX_FIXTURES") ?: "", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int file =
		fd_open(audit.directory, AUDIT_SHARE_NAME, O_WRONLY | O_CREAT, 0600, 0);
	char bytes[512];
	ssize_t length = fd_read_file(fixtures, "audit/share-1", bytes, sizeof(bytes));

	assert_true(length > 0);
	assert_int_equal(fd_write_all(file, bytes, length), 0);
	assert_false(take("busy", 1));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(many_writers_rotate_and_lose_nothing),
		TEST(only_the_newest_files_are_kept),
		TEST(a_torn_line_does_not_swallow_the_next),
		TEST(a_log_deleted_during_a_run_is_made_again),
		TEST(only_a_regular_file_will_do),
		TEST(a_run_of_any_size_fits_a_line),
		TEST(a_session_may_write_what_the_others_do_and_a_lead),
		TEST(a_new_log_or_an_unknown_count_gives_a_new_share),
		TEST(version_1_of_the_share_is_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
