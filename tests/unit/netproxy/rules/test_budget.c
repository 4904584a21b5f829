/* Budgets, with real files and real processes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <endian.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "netproxy/rules/budget.h"
#include "netproxy/rules/ledger.h"

/* Where user 1000's session "nightly" keeps what it spent under [grant web]. */
#define NIGHTLY "budgets/7fa81180301eb37f3ad52a542073fb0906df14ec667b049aadf558a4d95d91e7"
#define RUNS 8

static const struct plan_egress web = { .grant = "web", .requests = 60, .bytes = 2048 };
static char directory[64];
static int state;

static int
set_up(void **unused UNUSED)
{
	text_copy(directory, sizeof(directory), "/tmp/osabox-budget-XXXXXX");
	state = mkdtemp(directory) ? open(directory, O_PATH | O_CLOEXEC) : -1;
	return state < 0;
}

static int
remove_one(const char *path, const struct stat *status UNUSED, int kind UNUSED,
	   struct FTW *walk UNUSED)
{
	return remove(path);
}

static int
tear_down(void **unused UNUSED)
{
	fd_close(&state);
	return nftw(directory, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static struct budget *
open_budget(uid_t user, const char *session, const struct plan_egress *grant)
{
	struct budget *budget;

	assert_int_equal(budget_open(state, user, session, grant, &budget), 0);
	return budget;
}

/* One run that makes every request that it can. */
static int
spend(uid_t user, const char *session, const struct plan_egress *grant)
{
	struct budget *budget = open_budget(user, session, grant);
	int count = 0;

	while (budget_charge_request(budget) == 0)
		count++;
	budget_close(budget);
	return count;
}

static void
write_nightly(const void *bytes, size_t length, off_t offset)
{
	AUTO_CLOSE int fd = fd_open(state, NIGHTLY, O_WRONLY | O_CREAT, 0600, 0);

	assert_int_equal(pwrite(fd, bytes, length, offset), length);
}

/* Makes it look unused for that long, with a sweep due. */
static void
age_nightly(int64_t seconds)
{
	int64_t then = time(NULL) - seconds;

	write_nightly(&then, sizeof(then), offsetof(struct ledger_counts, used));
	assert_int_equal(utimensat(state, "budgets/swept", (struct timespec[2]){ 0 }, 0), 0);
}

static void
each_user_session_and_grant_has_its_own(void **unused UNUSED)
{
	static char long_name[100000];
	const char *const sessions[] = { "a", "A", "", "..", "../../x", "a/b", "a\n", long_name };
	struct plan_egress other = web;

	memset(long_name, 'x', sizeof(long_name) - 1);
	FOR_EACH(session, sessions) {
		assert_int_equal(spend(1000, *session, &web), 60);
		assert_int_equal(spend(1000, *session, &web), 0);
	}
	assert_non_null(strstr(error_text(), "60 requests. Ask a human"));
	assert_int_equal(spend(1001, "a", &web), 60);
	other.grant = NULL;
	assert_int_equal(spend(1000, "a", &other), 60);
	assert_int_equal(spend(1000, NULL, &web) + spend(1000, NULL, &web), 120);
}

static void
a_lower_limit_binds_only_its_run(void **unused UNUSED)
{
	struct plan_egress lower = web;

	lower.requests = 5;
	assert_int_equal(spend(1000, "a", &lower), 5);
	assert_int_equal(spend(1000, "a", &web), 55);
	assert_int_equal(spend(1000, "a", &lower), 0);
}

static void
bytes_run_out_exactly(void **unused UNUSED)
{
	struct budget *budget = open_budget(1000, "a", &web);

	assert_int_equal(budget_charge_bytes(budget, 2000), 2000);
	assert_int_equal(budget_charge_request(budget), 0);
	assert_int_equal(budget_charge_bytes(budget, SIZE_MAX), 48);
	assert_non_null(strstr(error_text(), "2K of traffic"));
	assert_int_equal(budget_charge_bytes(budget, 1), 0);
	assert_int_equal(budget_charge_request(budget), BUDGET_NO_BYTES);
	budget_close(budget);
}

/* The runs start on an expired file, so they also race to replace it. Each dies unannounced. */
static void
runs_at_once_share_it_exactly(void **unused UNUSED)
{
	const struct plan_egress large = { .grant = "web",
					   .requests = 400000,
					   .bytes = LIMIT_NONE };
	_Atomic uint64_t *passed = mmap(NULL, sizeof(*passed), PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status;

	spend(1000, "nightly", &large);
	age_nightly(LEDGER_LIFETIME_SECONDS);
	for (int i = 0; i < RUNS; i++) {
		struct budget *budget;

		if (fork() != 0)
			continue;
		if (budget_open(state, 1000, "nightly", &large, &budget) < 0)
			_exit(1);
		while (budget_charge_request(budget) == 0)
			++*passed;
		raise(SIGKILL);
	}
	for (int i = 0; i < RUNS; i++)
		assert_true(wait(&status) > 0 && WIFSIGNALED(status) &&
			    WTERMSIG(status) == SIGKILL);
	assert_int_equal(*passed, large.requests);
	assert_int_equal(spend(1000, "nightly", &large), 0);
}

static void
it_expires_after_a_day_unused(void **unused UNUSED)
{
	spend(1000, "nightly", &web);
	age_nightly(LEDGER_LIFETIME_SECONDS - 600);
	assert_int_equal(spend(1000, "nightly", &web), 0);
	age_nightly(LEDGER_LIFETIME_SECONDS);
	assert_int_equal(spend(1000, "nightly", &web), 60);
	age_nightly(LEDGER_LIFETIME_SECONDS);
	spend(1000, "other", &web);
	assert_int_equal(faccessat(state, NIGHTLY, F_OK, 0), -1);
}

static void
it_never_expires_under_a_live_run(void **unused UNUSED)
{
	struct budget *live = open_budget(1000, "nightly", &web);

	assert_int_equal(budget_charge_request(live), 0);
	age_nightly(2 * LEDGER_LIFETIME_SECONDS);
	assert_int_equal(spend(1000, "nightly", &web), 59);
	assert_int_equal(budget_charge_request(live), BUDGET_NO_REQUESTS);
	budget_close(live);
}

static void
version_1_is_read(void **unused UNUSED)
{
	AUTO_CLOSE int fixtures = open(getenv("OSABOX_FIXTURES") ?: "", O_PATH | O_CLOEXEC);
	struct budget *budget;
	char stored[64];

	if (BYTE_ORDER != LITTLE_ENDIAN)
		skip(); /* the fixture is from a little-endian host */
	assert_int_equal(fd_read_file(fixtures, "budget/version-1.bin", stored, sizeof(stored)),
			 32);
	assert_int_equal(mkdirat(state, "budgets", 0700), 0);
	write_nightly(stored, 32, 0);
	assert_int_equal(spend(1000, "nightly", &web), 2);
	budget = open_budget(1000, "nightly", &web);
	assert_int_equal(budget_charge_bytes(budget, 2048), 1048);
	budget_close(budget);
}

static void
begin_period_ago(size_t period, int64_t seconds)
{
	int64_t then = (time(NULL) - seconds) * 1000;

	write_nightly(&then, sizeof(then), (off_t)period);
}

static void
a_budget_refills_once_its_period_is_over(void **unused UNUSED)
{
	const size_t period = offsetof(struct ledger_counts, requests_period);
	struct plan_egress hourly = web;
	struct budget *older = open_budget(1000, "nightly", &web);

	hourly.requests_refill_ms = UINT64_C(3600) * 1000;
	assert_int_equal(spend(1000, "nightly", &hourly), 60);
	begin_period_ago(period, 3000);
	assert_int_equal(spend(1000, "nightly", &hourly), 0);
	assert_non_null(strstr(error_text(), "60 requests in 1h. Retry in "));
	begin_period_ago(period, 5 * (int64_t)3600);
	assert_int_equal(spend(1000, "nightly", &hourly), 60);
	/* A run that opened the file as version 1 goes on, and counts all that was spent. */
	assert_int_equal(budget_charge_request(older), BUDGET_NO_REQUESTS);
	assert_int_equal(budget_retry_seconds(older), 0);
	budget_close(older);
}

/* Its periods began long ago. It holds 118 requests, and 3000 bytes. */
static void
version_2_is_read(void **unused UNUSED)
{
	AUTO_CLOSE int fixtures = open(getenv("OSABOX_FIXTURES") ?: "", O_PATH | O_CLOEXEC);
	struct plan_egress hourly = web;
	struct budget *budget;
	char stored[128];

	if (BYTE_ORDER != LITTLE_ENDIAN)
		skip(); /* the fixture is from a little-endian host */
	assert_int_equal(fd_read_file(fixtures, "budget/version-2.bin", stored, sizeof(stored)),
			 64);
	assert_int_equal(mkdirat(state, "budgets", 0700), 0);
	write_nightly(stored, 64, 0);
	hourly.requests_refill_ms = hourly.bytes_refill_ms = UINT64_C(3600) * 1000;
	begin_period_ago(offsetof(struct ledger_counts, requests_period), 0);
	begin_period_ago(offsetof(struct ledger_counts, bytes_period), 600);
	assert_int_equal(spend(1000, "nightly", &hourly), 2);
	budget = open_budget(1000, "nightly", &hourly);
	assert_int_equal(budget_charge_bytes(budget, 2048), 1048);
	assert_in_range(budget_retry_seconds(budget), 2900, 3000);
	budget_close(budget);
}

static void
an_unknown_file_gives_no_new_budget(void **unused UNUSED)
{
	struct budget *budget;

	spend(1000, "nightly", &web);
	write_nightly("osabudg3", 8, 0);
	assert_int_equal(budget_open(state, 1000, "nightly", &web, &budget), -EBADMSG);
	assert_non_null(strstr(error_text(), NIGHTLY));
	write_nightly("osabudg1", 8, 0);
	write_nightly("", 1, sizeof(struct ledger_counts));
	assert_int_equal(budget_open(state, 1000, "nightly", &web, &budget), -EBADMSG);
}

static void
a_file_truncated_under_a_run_gives_no_new_budget(void **unused UNUSED)
{
	static const off_t lengths[] = { 0, offsetof(struct ledger_counts, requests) };

	FOR_EACH(length, lengths) {
		struct budget *budget = open_budget(1000, "nightly", &web);
		AUTO_CLOSE int file = fd_open(state, NIGHTLY, O_WRONLY, 0, 0);

		assert_int_equal(budget_charge_request(budget), 0);
		assert_false(budget_is_damaged(budget));
		assert_int_equal(ftruncate(file, *length), 0);
		assert_int_equal(budget_charge_bytes(budget, 1), 0);
		assert_int_equal(budget_charge_request(budget), -EBADMSG);
		assert_non_null(strstr(error_text(), NIGHTLY));
		assert_true(budget_is_damaged(budget));
		budget_close(budget);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_user_session_and_grant_has_its_own),
		TEST(a_lower_limit_binds_only_its_run),
		TEST(bytes_run_out_exactly),
		TEST(runs_at_once_share_it_exactly),
		TEST(it_expires_after_a_day_unused),
		TEST(it_never_expires_under_a_live_run),
		TEST(version_1_is_read),
		TEST(a_budget_refills_once_its_period_is_over),
		TEST(version_2_is_read),
		TEST(an_unknown_file_gives_no_new_budget),
		TEST(a_file_truncated_under_a_run_gives_no_new_budget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
