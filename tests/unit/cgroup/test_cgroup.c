/* Locks and small files behave in a plain directory as they do in a cgroup. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "cgroup/internal.h"

#include <cmocka.h>

#define NO_SUCH_PID "2000000000"

static char scratch_path[32];
static int scratch;

static int
make_scratch(UNUSED void **state)
{
	snprintf(scratch_path, sizeof(scratch_path), "/tmp/osabox-unit-XXXXXX");
	scratch = open(must(mkdtemp(scratch_path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return scratch < 0;
}

/* Fails if a test left anything behind. */
static int
remove_scratch(UNUSED void **state)
{
	fd_close(&scratch);
	unlinkat(AT_FDCWD, scratch_path, AT_REMOVEDIR);
	return access(scratch_path, F_OK) == 0;
}

static int
remove_plain(int parent, const char *name)
{
	return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

static bool
exists(const char *name)
{
	return faccessat(scratch, name, F_OK, 0) == 0;
}

static struct cgroup_run
claim(void)
{
	struct cgroup_run run = { .parent = scratch, .directory = -1 };

	assert_int_equal(cgroup_claim(&run), 0);
	return run;
}

static void
release(struct cgroup_run *run)
{
	assert_true(exists(run->name));
	cgroup_release(run, remove_plain);
	fd_close(&run->directory);
}

static void
sweep_takes_only_unlocked_runs(UNUSED void **state)
{
	struct cgroup_run live = claim(), stale = claim();

	assert_int_equal(mkdirat(scratch, "other", 0755), 0);
	fd_close(&stale.directory);
	cgroup_sweep(scratch, remove_plain);
	assert_false(exists(stale.name));
	assert_int_equal(remove_plain(scratch, "other"), 0);
	release(&live);
}

static void
sweep_finds_the_dead_in_a_crowd(UNUSED void **state)
{
	const char *foreign = CGROUP_RUN_PREFIX NO_SUCH_PID "-foreign";
	struct cgroup_run live[100];
	char name[CGROUP_NAME_MAX];

	FOR_EACH(run, live) {
		*run = claim();
		snprintf(name, sizeof(name), CGROUP_RUN_PREFIX NO_SUCH_PID "-%d", run->directory);
		assert_int_equal(mkdirat(scratch, name, 0755), 0);
	}
	/* A launcher in another pid namespace seems dead, but holds its lock. */
	assert_int_equal(renameat(scratch, live[0].name, scratch, foreign), 0);
	snprintf(live[0].name, sizeof(live[0].name), "%s", foreign);

	cgroup_sweep(scratch, remove_plain);
	FOR_EACH(run, live)
		release(run);
}

static void
claims_survive_other_launchers_sweeps(UNUSED void **state)
{
	int status;

	for (int i = 0; i < 4; i++) {
		if (fork() != 0)
			continue;
		for (int round = 0; round < 300; round++) {
			struct cgroup_run run = { .parent = scratch, .directory = -1 };

			cgroup_sweep(scratch, remove_plain);
			if (cgroup_claim(&run) < 0 || remove_plain(scratch, run.name) < 0)
				_exit(1);
			fd_close(&run.directory);
		}
		_exit(0);
	}
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
}

static void
words_are_matched_whole(UNUSED void **state)
{
	const char text[] = "cpuset memory\noom_group_kill 7\noom 3\noom_kill 2\n";
	AUTO_CLOSE int file = fd_open(scratch, "file", O_WRONLY | O_CREAT, 0600, 0);

	assert_int_equal(fd_write_all(file, text, strlen(text)), 0);
	assert_int_equal(cgroup_read_controllers(scratch, "file"), CGROUP_BIT(CGROUP_MEMORY));
	assert_int_equal(cgroup_read_number(scratch, "file", "oom"), 3);
	assert_int_equal(cgroup_read_number(scratch, "file", "oom_kill"), 2);
	assert_int_equal(cgroup_read_number(scratch, "file", "kill"), 0);
	assert_int_equal(unlinkat(scratch, "file", 0), 0);
	assert_int_equal(cgroup_read_number(scratch, "file", NULL), 0);
}

static void
bandwidth_is_exact_and_within_the_kernels_range(UNUSED void **state)
{
	const uint64_t shares[] = { 1, 9, 10, 500, 2000, 1000000 };

	FOR_EACH(share, shares) {
		struct cgroup_bandwidth bandwidth = cgroup_bandwidth(*share);

		assert_int_equal(bandwidth.quota_us * 1000, *share * bandwidth.period_us);
		assert_true(bandwidth.quota_us >= 1000);
		assert_in_range(bandwidth.period_us, 1000, 1000000);
	}
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, make_scratch, remove_scratch)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(sweep_takes_only_unlocked_runs),
		IN_SCRATCH(sweep_finds_the_dead_in_a_crowd),
		IN_SCRATCH(claims_survive_other_launchers_sweeps),
		IN_SCRATCH(words_are_matched_whole),
		cmocka_unit_test(bandwidth_is_exact_and_within_the_kernels_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
