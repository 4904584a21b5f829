#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/init/stages.h"
#include "launcher/watch/growth.h"
#include "launcher/watch/inodes.h"
#include "launcher/watch/walk.h"

#define LIMIT (8L << 20)
#define CHAIN_DEPTH 100
#define NOBODY 65534

static char base[64], work[80];
static struct sandbox_plan plan;
static struct growth *growth;
static bool stalls;

/* Stands in for the C library's, so that a test can hold up a walk as a busy host would. */
int
statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
	if (stalls)
		usleep(100000);
	stalls = false;
	return (int)syscall(SYS_statx, dirfd, path, flags, mask, buf);
}

static int
set_up(UNUSED void **state)
{
	snprintf(base, sizeof(base), "/dev/shm/osabox-test-XXXXXX");
	if (!mkdtemp(base))
		return -1;
	snprintf(work, sizeof(work), "%s/work", base);
	plan_init(&plan);
	plan.workdir = work;
	return mkdir(work, 0700) < 0 ? -1 : chdir(work);
}

static int
remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
	     UNUSED struct FTW *place)
{
	return remove(path);
}

static int
tear_down(UNUSED void **state)
{
	setfsuid(geteuid());
	growth_free(TAKE(growth));
	plan_free(&plan);
	return nftw(base, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void
allocate(const char *name, off_t size)
{
	AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_true(fd >= 0);
	if (size > 0)
		assert_int_equal(posix_fallocate(fd, 0, size), 0);
}

static void
begin(void)
{
	usleep(25000); /* past the tick in which the files so far were stamped */
	assert_int_equal(growth_create(&plan, LIMIT, &growth), 0);
}

static void
take_baseline(void)
{
	for (int step = 0; step < 10; step++)
		growth_step(growth, -1);
}

/* Too many files for a walk to end before the command starts, or in one step. */
static void
make_tree(const char *directory, int files, off_t size)
{
	char name[64];

	assert_int_equal(mkdir(directory, 0700), 0);
	for (int i = 0; i < files; i++) {
		snprintf(name, sizeof(name), "%s/%d", directory, i);
		allocate(name, size);
	}
}

static void
remove_tree(const char *directory)
{
	assert_int_equal(nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

/* Steps until the next walk is only a routine one. */
static bool
is_stopped(void)
{
	uint64_t now = clock_now_ms();

	do
		growth_step(growth, -1);
	while (!growth_exceeded(growth) && growth_next_walk(growth) < clock_deadline(500) &&
	       clock_now_ms() < now + 10000);
	return growth_exceeded(growth);
}

static bool
verdict(void)
{
	growth_finish(growth);
	return growth_exceeded(growth);
}

static void
a_writer_that_beats_every_step_is_caught(UNUSED void **state)
{
	begin();
	allocate("new", 2 * LIMIT);
	assert_true(verdict());
}

static void
so_is_one_that_grows_an_old_file(UNUSED void **state)
{
	allocate("old", 4096);
	begin();
	allocate("old", 2 * LIMIT);
	assert_true(verdict());
}

static void
old_files_and_other_writers_do_not_count(UNUSED void **state)
{
	allocate("old", 2 * LIMIT);
	begin();
	take_baseline();
	allocate("old", 2 * LIMIT + 4096);
	assert_int_equal(rename("old", "renamed"), 0);
	allocate("../other", 2 * LIMIT);
	assert_int_equal(symlink("..", "link"), 0);
	assert_false(verdict());
	allocate("renamed", 4 * LIMIT);
	assert_true(verdict());
}

static void
a_file_made_just_before_the_run_is_old(UNUSED void **state)
{
	allocate("old", 2 * LIMIT);
	allocate("recent", LIMIT / 4);
	assert_int_equal(growth_create(&plan, LIMIT / 8, &growth), 0);
	take_baseline();
	assert_false(verdict());
}

static void
what_is_deleted_makes_room(UNUSED void **state)
{
	allocate("old", 2 * LIMIT);
	begin();
	assert_int_equal(unlink("old"), 0);
	take_baseline();
	allocate("new", 2 * LIMIT);
	assert_false(verdict());
	allocate("new", 4 * LIMIT);
	assert_true(verdict());
}

static void
so_it_does_during_a_long_first_walk(UNUSED void **state)
{
	make_tree("many", 5000, 0);
	allocate("old", 2 * LIMIT);
	begin();
	assert_int_equal(unlink("old"), 0);
	growth_step(growth, -1);
	allocate("new", 2 * LIMIT);
	for (int step = 0; step < 1000; step++)
		growth_step(growth, -1);
	assert_false(verdict());
}

static void
a_tree_may_be_put_back_at_any_point_of_the_first_walk(UNUSED void **state)
{
	make_tree("many", 5000, 0);
	make_tree("tree", 200, LIMIT / 100);
	for (int steps = 0; steps < 6; steps++) {
		begin();
		for (int step = 0; step < steps; step++)
			growth_step(growth, -1);
		remove_tree("tree");
		make_tree("tree", 200, LIMIT / 100);
		assert_false(is_stopped());
		assert_false(verdict());
		growth_free(TAKE(growth));
	}
}

/* That walk sees neither the rest of the old tree nor the new one, and free space does not move. */
static void
even_while_that_walk_is_inside_it(UNUSED void **state)
{
	make_tree("many", 3 * LIMIT / 4096, 0);
	begin();
	growth_step(growth, -1);
	remove_tree("many");
	make_tree("many", 3 * LIMIT / 4096, 0);
	assert_false(is_stopped());
	allocate("new", 4 * LIMIT);
	assert_true(is_stopped());
}

static void
empty_files_may_be_put_back_too(UNUSED void **state)
{
	make_tree("many", 2 * LIMIT / 4096, 0);
	begin();
	assert_false(is_stopped());
	remove_tree("many");
	make_tree("many", 2 * LIMIT / 4096, 0);
	allocate("../other", 2 * LIMIT);
	assert_false(is_stopped());
	allocate("new", LIMIT * 9 / 8);
	assert_true(is_stopped());
}

static void
one_walk_of_a_large_tree_finds_growth(UNUSED void **state)
{
	make_tree("many", 5000, 0);
	begin();
	allocate("many/new", 2 * LIMIT);
	/* No step asks for a pause. */
	for (int step = 0; step < 5000 && !growth_exceeded(growth); step++) {
		uint64_t due = growth_step(growth, -1);

		assert_true(due <= clock_now_ms());
	}
	assert_true(growth_exceeded(growth));
}

static void
a_touched_file_is_not_charged_with_what_others_write(UNUSED void **state)
{
	make_tree("many", 200, 0);
	assert_int_equal(mkdir("many/last", 0700), 0);
	allocate("many/last/old", 2 * LIMIT);
	begin();
	assert_int_equal(utimensat(AT_FDCWD, "many/last/old", NULL, 0), 0);
	allocate("../other", 2 * LIMIT);
	assert_false(is_stopped());
	allocate("many/last/old", 4 * LIMIT);
	assert_true(is_stopped());
}

static void
a_stalled_walk_does_not_put_off_the_next(UNUSED void **state)
{
	allocate("../other", 2 * LIMIT);
	stalls = true;
	begin();
	assert_false(stalls);
	/* The free space stays as it was, so only a routine walk can find this. */
	assert_int_equal(unlink("../other"), 0);
	allocate("new", 2 * LIMIT);
	usleep(1100000);
	assert_true(is_stopped());
}

static void
a_home_shares_the_limit(UNUSED void **state)
{
	char home[80];

	snprintf(home, sizeof(home), "%s/home", base);
	assert_int_equal(mkdir(home, 0700), 0);
	allocate("../home/old", 2 * LIMIT);
	plan_add_mount(&plan, (struct plan_mount){ PLAN_BIND, PLAN_WRITABLE | PLAN_MEASURED,
						   .source = home, .target = "/home/user" });
	begin();
	allocate("../home/new", LIMIT * 3 / 4);
	assert_false(is_stopped());
	allocate("new", LIMIT * 3 / 4);
	assert_true(is_stopped());
}

static void
links_count_once_and_holes_not_at_all(UNUSED void **state)
{
	begin();
	allocate("new", LIMIT * 3 / 4);
	assert_int_equal(link("new", "link"), 0);
	assert_int_equal(truncate("new", 100 * LIMIT), 0);
	take_baseline();
	assert_false(verdict());
}

static void
empty_files_count(UNUSED void **state)
{
	char name[16];

	begin();
	for (int i = 0; i < 2 * LIMIT / 4096; i++) {
		snprintf(name, sizeof(name), "%d", i);
		allocate(name, 0);
	}
	assert_true(verdict());
}

static void
a_deep_tree_is_walked_whole(UNUSED void **state)
{
	AUTO_CLOSE int fd = open(".", O_PATH | O_CLOEXEC);
	const struct walk_root root = { fd, work };
	struct walk *tree = walk_open(&root, 1, -1);
	enum walk_step step;
	struct statx file;
	int found = 0;

	for (int depth = 0; depth < 200; depth++) {
		assert_int_equal(mkdir("a", 0700) | mkdir("b", 0700) | mkdir("c", 0700), 0);
		assert_int_equal(chdir("b"), 0);
	}
	while ((step = walk_next(tree, &file)) != WALK_END)
		found += step == WALK_FILE;
	walk_close(&tree);
	assert_int_equal(found, 1 + 200 * 3);
}

/* Nested directories of mode 0, but for the last, which holds a file. Root loses its override. */
static void
make_locked_chain(int chain[CHAIN_DEPTH])
{
	if (geteuid() == 0) {
		assert_int_equal(chown(".", NOBODY, NOBODY), 0);
		setfsuid(NOBODY);
	}
	for (int i = 0; i < CHAIN_DEPTH; i++) {
		assert_int_equal(mkdir("a", 0700) | mkdir("b", 0700) | mkdir("c", 0700), 0);
		assert_int_equal(chdir("b"), 0);
		chain[i] = open(".", O_RDONLY | O_CLOEXEC);
	}
	allocate("file", 0);
	for (int i = 0; i < CHAIN_DEPTH - 1; i++)
		assert_int_equal(fchmod(chain[i], 0), 0);
}

static int
lowest_free_descriptor(void)
{
	AUTO_CLOSE int fd = dup(STDERR_FILENO);

	return fd;
}

/* Calls `at_file` from the deepest directory. Returns how many entries the walk showed. */
static int
walk_locked_chain(void (*at_file)(const int *chain))
{
	AUTO_CLOSE int fd = open(".", O_PATH | O_CLOEXEC);
	const struct walk_root root = { fd, work };
	int chain[CHAIN_DEPTH], found = 0, left_unlocked = 0;
	enum walk_step step;
	struct statx file;
	struct stat status;
	struct walk *tree;

	make_locked_chain(chain);
	tree = walk_open(&root, 1, -1);
	while ((step = walk_next(tree, &file)) != WALK_END) {
		if (step == WALK_LOCKED)
			walk_unlock(tree);
		if (step == WALK_FILE && S_ISREG(file.stx_mode))
			at_file(chain);
		found += step == WALK_FILE;
	}
	walk_close(&tree);
	for (int i = 0; i < CHAIN_DEPTH; i++) {
		assert_int_equal(fstat(chain[i], &status), 0);
		left_unlocked += (status.st_mode & ALLPERMS) == (S_IRUSR | S_IXUSR);
		assert_int_equal(fchmod(chain[i], 0700) | close(chain[i]), 0);
	}
	assert_int_equal(left_unlocked, 0);
	return found;
}

static void
count_descriptors(const int *chain)
{
	assert_in_range(lowest_free_descriptor() - chain[CHAIN_DEPTH - 1], 1, CHAIN_DEPTH / 2);
}

static void
lock_the_deepest(const int *chain)
{
	assert_int_equal(fchmod(chain[CHAIN_DEPTH - 1], 0), 0);
}

static void
move_the_deepest(const int *chain)
{
	int parent = chain[CHAIN_DEPTH - 2];
	struct stat status;

	assert_int_equal(fstat(parent, &status) | fchmod(parent, 0700), 0);
	assert_int_equal(renameat(parent, "b", parent, "a/b"), 0);
	assert_int_equal(fchmod(parent, status.st_mode & ALLPERMS), 0);
}

static void
a_locked_tree_is_walked_whole_with_few_descriptors(UNUSED void **state)
{
	assert_int_equal(walk_locked_chain(count_descriptors), 1 + CHAIN_DEPTH * 3 + 1);
}

static void
modes_are_put_back_if_the_way_up_is_locked(UNUSED void **state)
{
	walk_locked_chain(lock_the_deepest);
}

static void
so_they_are_if_it_leads_elsewhere(UNUSED void **state)
{
	walk_locked_chain(move_the_deepest);
}

static void
inodes_that_came_and_went_are_forgotten(UNUSED void **state)
{
	struct inodes inodes = { 0 };
	struct statx file = { .stx_ino = 0 };
	struct inode *old = inodes_get(&inodes, &file, 1);

	old->walk = 1;
	old->old = true;
	for (uint32_t walk = 1; walk < 10000; walk++) {
		file.stx_ino = walk;
		inodes_get(&inodes, &file, walk)->walk = walk;
	}
	file.stx_ino = 0;
	assert_true(inodes_get(&inodes, &file, 10000)->old);
	assert_true(inodes.size < 1000);
	inodes_free(&inodes);
}

/* The tests rely on its free space, and selftest's controls fill the host's /dev/shm. */
static int
mount_own_shm(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWNS | (uid == 0 ? 0 : CLONE_NEWUSER)) < 0)
		return -errno;
	if (uid != 0) {
		AUTO_CLOSE int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);

		TRY(namespaces_write_maps(proc, uid, uid, gid, gid));
	}
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) < 0)
		return -errno;
	return uid == 0 ? 0 : capability_keep(0, false);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_writer_that_beats_every_step_is_caught),
		TEST(so_is_one_that_grows_an_old_file),
		TEST(old_files_and_other_writers_do_not_count),
		TEST(a_file_made_just_before_the_run_is_old),
		TEST(what_is_deleted_makes_room),
		TEST(so_it_does_during_a_long_first_walk),
		TEST(a_tree_may_be_put_back_at_any_point_of_the_first_walk),
		TEST(even_while_that_walk_is_inside_it),
		TEST(empty_files_may_be_put_back_too),
		TEST(one_walk_of_a_large_tree_finds_growth),
		TEST(a_touched_file_is_not_charged_with_what_others_write),
		TEST(a_stalled_walk_does_not_put_off_the_next),
		TEST(a_home_shares_the_limit),
		TEST(links_count_once_and_holes_not_at_all),
		TEST(empty_files_count),
		TEST(a_deep_tree_is_walked_whole),
		TEST(a_locked_tree_is_walked_whole_with_few_descriptors),
		TEST(modes_are_put_back_if_the_way_up_is_locked),
		TEST(so_they_are_if_it_leads_elsewhere),
		TEST(inodes_that_came_and_went_are_forgotten),
	};
	AUTO_CLOSE int turn = open("/dev/shm", O_RDONLY | O_CLOEXEC);

	if (mount_own_shm() < 0)
		flock(turn, LOCK_EX); /* against the end-to-end tests that write to the host's */
	return cmocka_run_group_tests(tests, NULL, NULL);
}
