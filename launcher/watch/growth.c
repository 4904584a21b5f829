/*
 * Growth is the size that a walk finds, less the size that each file older than the run had when it
 * was first met. The file system's free space is cheap to read, but other programs change it too:
 * it says when to walk, and is never charged to the run.
 *
 * Only a small tree is walked whole before the command starts. In a larger one the first walk races
 * with the command. What an old file gains before it is met goes uncounted, and what is deleted
 * before it is met shows only in the free space: see look().
 */
#include "launcher/watch/growth.h"

#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/watch/inodes.h"
#include "launcher/watch/walk.h"

#define INODE_BYTES 4096       /* an empty file counts too, since inodes can run out */
#define BUSY_BYTES (256 << 10) /* after such a rise, free space is read again sooner */
#define MAX_ROOTS 4

#define LOOK_MIN_MS 10
#define LOOK_MAX_MS 200
#define SLICE_MS 2
#define ROUTINE_MS 1000  /* between routine walks: others' deletions can hide writes */
#define ROUTINE_REST 500 /* or this many times as long as the last one took */
#define BLIND_REST 30    /* the same, where free space tells nothing */
#define STEP_REST_MS 10  /* but no more for each step: the time may have gone to a stall */
#define FINISH_MS 10000
/* Steps of a walk that fit in the time that init needs for its mounts. */
#define SMALL_TREE UINT64_C(100)

enum stage {
	BEFORE_COMMAND,
	DURING_COMMAND,
	AFTER_COMMAND
};

/* One walk. Sizes are in bytes, and signed: a directory may shrink. */
struct tally {
	int64_t bytes, new_bytes;
	int64_t used_before, rise_before; /* `used` and `rise` as it began */
	uint64_t began_at, cost_ms, steps;
	bool unlocks, met_locked;
};

struct growth {
	struct walk_root roots[MAX_ROOTS];
	dev_t devices[MAX_ROOTS]; /* of the roots, each once */
	int disks[MAX_ROOTS];     /* a root's descriptor for each device */
	size_t root_count, disk_count;
	int64_t limit;
	enum stage stage;
	struct timespec start;       /* by the coarse clock of file times, which lags */
	struct timespec exact_start; /* a file stamped between the two may be older than the run */

	/* The file systems: their growth since the start, and the sum of all rises. */
	int64_t first_used, used, rise;
	bool blind; /* these figures do not cover the whole tree */
	uint64_t interval;

	struct inodes inodes;
	int64_t baseline; /* what old inodes held when they were first met */
	int64_t freed;    /* by anyone, until `settled` */
	bool settled;     /* the first walk has ended, and if it raced, so has the second */
	bool raced;       /* the first walk met an old inode that had changed */
	bool walked;      /* it has ended */
	bool small;       /* it ended before the command started */

	struct walk *tree; /* NULL between walks */
	uint32_t walk;
	struct tally tally, last; /* `last` is the latest that saw everything */
	int64_t grown;            /* by `last` */
	bool suspect, exceeded;   /* the latest walk was over the limit; and that is confirmed */
	uint64_t rest_until, routine_at;
};

/* Returns by how much the file systems have filled since the last look. */
static int64_t
look(struct growth *growth)
{
	int64_t used = -growth->first_used, rise;
	struct statfs disk;

	for (size_t i = 0; i < growth->disk_count; i++) {
		if (fstatfs(growth->disks[i], &disk) < 0 || disk.f_blocks == 0)
			growth->blind = true;
		else
			used += (int64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize +
					  (disk.f_files - disk.f_ffree) * INODE_BYTES);
	}
	rise = MAX(used - growth->used, 0);
	growth->rise += rise;
	growth->used = used;
	/* If the new files hold more than the file system has lost, the rest was freed. */
	if (growth->walk > 0 && !growth->settled)
		growth->freed = MAX(growth->freed, growth->tally.new_bytes - used);
	return rise;
}

static bool
before(struct statx_timestamp time, struct timespec start)
{
	if (time.tv_sec != start.tv_sec)
		return time.tv_sec < start.tv_sec;
	return time.tv_nsec < start.tv_nsec;
}

/* Old means older than the run. With no birth times, so is all that the first walk finds. */
static bool
is_old(const struct growth *growth, const struct statx *file)
{
	bool has_birth = file->stx_mask & STATX_BTIME;

	if (!growth->walked && (growth->stage == BEFORE_COMMAND || !has_birth ||
				before(file->stx_ctime, growth->exact_start)))
		return true;
	return before(has_birth ? file->stx_btime : file->stx_ctime, growth->start);
}

static bool
knows_disk(const struct growth *growth, dev_t device)
{
	for (size_t i = 0; i < growth->disk_count; i++)
		if (growth->devices[i] == device)
			return true;
	return false;
}

/* An inode that a walk meets again, by another name or a descriptor, counts at its latest size. */
static void
count(struct growth *growth, const struct statx *file)
{
	struct inode *inode = inodes_get(&growth->inodes, file, growth->walk);
	int64_t bytes = file->stx_blocks ? (int64_t)file->stx_blocks * 512 : INODE_BYTES;
	int64_t added = bytes - (inode->walk == growth->walk ? inode->bytes : 0);

	growth->tally.bytes += added;
	inode->bytes = bytes;
	inode->walk = growth->walk;
	if (file->stx_attributes & STATX_ATTR_MOUNT_ROOT &&
	    !knows_disk(growth, makedev(file->stx_dev_major, file->stx_dev_minor)))
		growth->blind = true;
	if (!is_old(growth, file)) {
		growth->tally.new_bytes += added;
		return;
	}
	if (!inode->old)
		growth->baseline += bytes;
	inode->old = true;
	if (!growth->walked && growth->stage != BEFORE_COMMAND)
		growth->raced |= !before(file->stx_ctime, growth->start);
}

/* The command could see its mode change, so only a walk that may end the run unlocks it. */
static void
meet_locked(struct growth *growth, const struct statx *directory)
{
	bool untouched =
		!(directory->stx_mode & S_IXUSR) && before(directory->stx_ctime, growth->start);

	if (directory->stx_uid != geteuid() || untouched)
		return;
	if (growth->tally.unlocks)
		walk_unlock(growth->tree);
	else
		growth->tally.met_locked = true;
}

static bool
alarmed(const struct growth *growth)
{
	return growth->suspect ||
	       growth->grown + growth->rise - growth->last.rise_before > growth->limit;
}

/*
 * A walk can count both a file and the one that replaces it elsewhere a moment later. So while the
 * command runs, an excess must be confirmed: by the free space, or else by the next walk.
 */
static void
judge(struct growth *growth)
{
	const struct tally *tally = &growth->tally;
	int64_t grown = tally->bytes - growth->baseline - (growth->raced ? growth->freed : 0);
	bool confirmed = growth->suspect || growth->stage == AFTER_COMMAND ||
			 growth->grown + growth->used - growth->last.used_before > growth->limit;
	bool false_alarm = tally->unlocks && grown <= MIN(growth->grown, growth->limit);
	uint64_t now = clock_now_ms(), most_rest = tally->steps * STEP_REST_MS;
	uint64_t rest =
		MIN(tally->cost_ms * (growth->blind ? BLIND_REST : ROUTINE_REST), most_rest);

	growth->suspect = grown > growth->limit;
	growth->exceeded = growth->suspect && confirmed;
	if (!tally->met_locked) {
		growth->grown = grown;
		growth->last = *tally;
	}
	growth->rest_until = now + (false_alarm ? MIN(tally->cost_ms, most_rest) : 0);
	growth->routine_at = now + MAX(growth->blind ? LOOK_MAX_MS : ROUTINE_MS, rest);
	/* A directory that was renamed or replaced meanwhile is yet to be met. */
	growth->settled = growth->walked || !growth->raced;
	if (!growth->settled)
		growth->routine_at = now;
	growth->walked = true;
}

static void
begin_walk(struct growth *growth, int proc)
{
	walk_close(&growth->tree);
	growth->tree = walk_open(growth->roots, growth->root_count, proc);
	growth->tally = (struct tally){
		.used_before = growth->used,
		.rise_before = growth->rise,
		.began_at = clock_now_ms(),
		.unlocks = growth->stage == AFTER_COMMAND || alarmed(growth) ||
			   (growth->blind && growth->walked),
	};
	growth->walk++;
}

static void
walk_for(struct growth *growth, uint64_t ms, uint64_t steps)
{
	uint64_t began = clock_now_ms(), spent = 0;
	enum walk_step step = WALK_BUSY;
	struct statx file;

	while (step != WALK_END && spent < ms && steps-- > 0) {
		step = walk_next(growth->tree, &file);
		growth->tally.steps++;
		if (step == WALK_FILE)
			count(growth, &file);
		if (step == WALK_LOCKED)
			meet_locked(growth, &file);
		spent = clock_now_ms() - began;
	}
	growth->tally.cost_ms += spent;
	if (step == WALK_END) {
		look(growth);
		walk_close(&growth->tree);
		judge(growth);
	}
}

static int
add_root(struct growth *growth, const char *source, const char *target)
{
	AUTO_CLOSE int fd = fd_open(AT_FDCWD, source, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	struct stat status;

	if (growth->root_count == MAX_ROOTS)
		return error_set(-E2BIG, "cannot watch the size of %s: too many directories.",
				 source);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(fd < 0 ? fd : -errno, "cannot watch the size of %s: %m.", source);
	if (!knows_disk(growth, status.st_dev)) {
		growth->devices[growth->disk_count] = status.st_dev;
		growth->disks[growth->disk_count++] = fd;
	}
	growth->roots[growth->root_count++] = (struct walk_root){ fd_take(&fd), target };
	return 0;
}

int
growth_create(const struct sandbox_plan *plan, uint64_t limit, struct growth **made)
{
	struct growth *growth = *made = must(malloc(sizeof(*growth)));

	*growth = (struct growth){
		.limit = (int64_t)MIN(limit, INT64_MAX),
		.interval = LOOK_MIN_MS,
	};
	if (plan->workdir)
		TRY(add_root(growth, plan->workdir, plan->workdir));
	FOR_EACH_IN(mount, plan->mounts)
		if (mount->kind == PLAN_BIND && mount->flags & PLAN_MEASURED)
			TRY(add_root(growth, mount->source, mount->target));
	clock_gettime(CLOCK_REALTIME_COARSE, &growth->start);
	clock_gettime(CLOCK_REALTIME, &growth->exact_start);
	look(growth);
	growth->first_used = growth->used;
	growth->used = growth->rise = 0;
	begin_walk(growth, -1);
	walk_for(growth, FINISH_MS, SMALL_TREE);
	/* An unfinished walk is begun again, with the files that the command has opened by then. */
	walk_close(&growth->tree);
	growth->small = growth->walked;
	growth->stage = DURING_COMMAND;
	return 0;
}

bool
growth_has_seen(const struct growth *growth, uint64_t time)
{
	return !growth->tree && !growth->suspect && growth->tally.began_at >= time;
}

uint64_t
growth_next_walk(const struct growth *growth)
{
	if (growth->tree)
		return 0;
	return alarmed(growth) ? growth->rest_until : growth->routine_at;
}

void
growth_wake(struct growth *growth)
{
	growth->interval = LOOK_MIN_MS;
}

uint64_t
growth_step(struct growth *growth, int proc)
{
	uint64_t now = clock_now_ms();
	bool busy = look(growth) > BUSY_BYTES;

	growth->interval = busy ? LOOK_MIN_MS : MIN(2 * growth->interval, LOOK_MAX_MS);
	if (!growth->tree && now >= growth_next_walk(growth))
		begin_walk(growth, proc);
	if (growth->tree)
		walk_for(growth, SLICE_MS, UINT64_MAX);
	if (growth->tree || growth->suspect)
		return now;
	return now + (alarmed(growth) ? LOOK_MIN_MS : growth->interval);
}

void
growth_finish(struct growth *growth)
{
	bool needed;

	look(growth);
	needed = alarmed(growth) || (growth->blind && growth->walked);
	growth->stage = AFTER_COMMAND;
	if (!growth->exceeded && (needed || growth->small)) {
		begin_walk(growth, -1);
		walk_for(growth, FINISH_MS, needed ? UINT64_MAX : 4 * SMALL_TREE);
	}
	walk_close(&growth->tree);
}

bool
growth_exceeded(const struct growth *growth)
{
	return growth->exceeded;
}

void
growth_free(struct growth *growth)
{
	if (!growth)
		return;
	walk_close(&growth->tree);
	inodes_free(&growth->inodes);
	for (size_t i = 0; i < growth->root_count; i++)
		fd_close(&growth->roots[i].fd);
	free(growth);
}
