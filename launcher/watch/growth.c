/*
 * Measures how much the work directory has grown. The file system's free space is cheap to read,
 * but other programs change it too, so it only decides when to walk the tree. Growth is the size
 * that a walk finds, less the size that each file older than the run had when it was first visited.
 *
 * Only a small tree is walked whole before the command starts. In a larger one, the command may
 * change an old file before a walk visits it. Only for such files, and for unreadable directories,
 * is growth estimated from the free space: see judge().
 */
#include "launcher/watch/growth.h"

#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "launcher/watch/inodes.h"
#include "launcher/watch/walk.h"

#define EMPTY_FILE_BYTES 4096  /* a new empty file counts too, since inodes can run out */
#define BUSY_BYTES (256 << 10) /* after such a rise, free space is read again sooner */

#define LOOK_MIN_MS 10
#define LOOK_MAX_MS 200
#define SLICE_MS 2
#define QUIET_SLICE_MS 1
#define QUIET_PAUSE_MS 50 /* between the slices of a routine walk */
#define ROUTINE_MS 1000   /* between routine walks: others' deletions can hide writes */
#define ROUTINE_REST 500  /* or this many times as long as the last one took */
#define FALSE_ALARM_REST 30
#define FINISH_MS 10000
/* Steps of a walk that fit in the time that init needs for its mounts. */
#define SMALL_TREE UINT64_C(100)

/* What one walk has found. Sizes are in bytes, and signed: a directory may shrink. */
struct tally {
	int64_t bytes, empty_files;
	int64_t used_before; /* the file system's growth as the walk began */
	uint64_t began_at, cost_ms;
	bool met_changed; /* an old inode had changed before its first visit */
	bool obscured;    /* the run may have written where we cannot look */
};

struct growth {
	const char *path;
	int root;
	int64_t limit;
	struct timespec start;       /* by the coarse clock of file times, which lags */
	struct timespec exact_start; /* a file born between the two may be older than the run */
	bool exceeded;

	/* The file system: growth since the start, and all rises since the last walks began. */
	int64_t first_used, used, least_used, inodes_used;
	int64_t rise, rise_in_walk;
	bool blind; /* its figures do not cover the whole directory */
	uint64_t interval;

	struct inodes inodes;
	int64_t baseline;            /* what old inodes held at their first visit */
	int64_t doubtful;            /* the part of that in files that had already changed */
	int64_t unexplained;         /* the file system's growth beyond the walk's, at that visit */
	int64_t freed;               /* by deleting files that no walk had visited yet */
	int64_t unexplained_in_view; /* `unexplained` as of the last walk that could read all */
	int64_t grown;               /* the result of the last walk */

	struct walk *tree; /* NULL between walks */
	struct tally tally;
	uint32_t walk;
	bool judged;
	bool small; /* the first walk was done before the command started */
	uint64_t rest_until, routine_at;
};

/* Returns by how much the file system has filled since the last look. */
static int64_t
look(struct growth *growth)
{
	int64_t used, inodes, rise;
	struct statfs usage;

	if (fstatfs(growth->root, &usage) < 0 || usage.f_blocks == 0) {
		growth->blind = true;
		return 0;
	}
	used = (int64_t)(usage.f_blocks - usage.f_bfree) * usage.f_frsize - growth->first_used;
	inodes = (int64_t)(usage.f_files - usage.f_ffree);
	rise = MAX(used - growth->used, 0) +
	       MAX(inodes - growth->inodes_used, 0) * EMPTY_FILE_BYTES;
	growth->used = used;
	growth->least_used = MIN(growth->least_used, used);
	growth->inodes_used = inodes;
	growth->rise += rise;
	growth->rise_in_walk += rise;
	return rise;
}

static bool
since(struct timespec start, struct statx_timestamp time)
{
	if (time.tv_sec != start.tv_sec)
		return time.tv_sec > start.tv_sec;
	return time.tv_nsec >= start.tv_nsec;
}

/* Old means older than the run. With no birth times, so is all that the first walk finds. */
static bool
is_old(const struct growth *growth, const struct statx *file, const struct inode *inode)
{
	if (file->stx_mask & STATX_BTIME)
		return !since(growth->start, file->stx_btime);
	if (inode->walk > 0)
		return inode->old;
	return !growth->judged || !since(growth->start, file->stx_ctime);
}

static void
count_file(struct growth *growth, const struct statx *file)
{
	struct inode *inode = inodes_get(&growth->inodes, file, growth->walk);
	int64_t bytes = (int64_t)file->stx_blocks * 512;
	bool old = is_old(growth, file, inode);

	if (inode->walk == growth->walk)
		return;
	if (old && !inode->old) {
		growth->baseline += bytes;
		if (since(growth->start, file->stx_ctime)) {
			growth->tally.met_changed = true;
			growth->doubtful += bytes;
		}
	}
	if (!old && !growth->judged && !since(growth->exact_start, file->stx_btime))
		growth->tally.met_changed = true;
	inode->walk = growth->walk;
	inode->old = old;
	growth->tally.bytes += bytes;
	growth->tally.empty_files += !old && bytes == 0;
}

static void
count(struct growth *growth, enum walk_step step, const struct statx *file)
{
	if (file->stx_attributes & STATX_ATTR_MOUNT_ROOT && growth->tally.bytes > 0)
		growth->blind = true;
	if (step == WALK_UNREADABLE && file->stx_uid == geteuid() &&
	    (file->stx_mode & S_IXUSR || since(growth->start, file->stx_ctime)))
		growth->tally.obscured = true;
	count_file(growth, file);
}

/* Estimates the writes that a walk missed: at most the file system's growth beyond `seen`. */
static int64_t
unseen(const struct growth *growth, int64_t seen)
{
	int64_t unexplained = growth->tally.used_before - seen;
	int64_t early = MAX(MIN(MIN(growth->doubtful, growth->unexplained), unexplained), 0);

	if (!growth->tally.obscured)
		return early;
	return early + MAX(unexplained - MAX(growth->unexplained_in_view, early), 0);
}

static void
judge(struct growth *growth)
{
	const struct tally *tally = &growth->tally;
	int64_t seen = tally->bytes - growth->baseline, before = growth->grown;
	uint64_t now = clock_now_ms();

	look(growth);
	if (tally->met_changed)
		growth->unexplained = growth->used - seen;
	if (tally->met_changed && !growth->judged && !growth->blind)
		growth->freed =
			MAX(seen - MAX(growth->used, tally->used_before), -growth->least_used);
	if (!tally->obscured)
		growth->unexplained_in_view = tally->used_before - seen;
	growth->grown =
		seen + unseen(growth, seen) - growth->freed + tally->empty_files * EMPTY_FILE_BYTES;
	growth->exceeded = growth->grown > growth->limit;

	/* The walk may have missed what was written while it ran. That counts toward the next. */
	growth->rise = growth->rise_in_walk;
	growth->judged = true;
	growth->rest_until = now + tally->cost_ms * (growth->grown > before ? 1 : FALSE_ALARM_REST);
	growth->routine_at = now + MAX(ROUTINE_MS, tally->cost_ms * ROUTINE_REST);
	if (growth->blind)
		growth->routine_at = now + MAX(LOOK_MAX_MS, tally->cost_ms * FALSE_ALARM_REST);
}

static void
begin_walk(struct growth *growth, int proc)
{
	walk_close(&growth->tree);
	growth->tree = walk_open(growth->root, growth->path, proc);
	/* If the first walk is begun again, remember that it had found changed files. */
	growth->tally = (struct tally){
		.used_before = growth->used,
		.began_at = clock_now_ms(),
		.met_changed = !growth->judged && growth->tally.met_changed,
	};
	growth->rise_in_walk = 0;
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
		if (step == WALK_FILE || step == WALK_UNREADABLE)
			count(growth, step, &file);
		spent = clock_now_ms() - began;
	}
	growth->tally.cost_ms += spent;
	if (step == WALK_END) {
		walk_close(&growth->tree);
		judge(growth);
	}
}

int
growth_create(const char *path, uint64_t limit, struct growth **growth)
{
	int root = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	struct growth *made;

	if (root < 0)
		return error_set(root, "cannot watch the work directory %s: %m.", path);
	made = must(malloc(sizeof(*made)));
	*made = (struct growth){
		.path = path,
		.root = root,
		.limit = (int64_t)MIN(limit, INT64_MAX),
		.interval = LOOK_MIN_MS,
	};
	clock_gettime(CLOCK_REALTIME_COARSE, &made->start);
	clock_gettime(CLOCK_REALTIME, &made->exact_start);
	look(made);
	made->first_used = made->used;
	made->used = made->rise = 0;
	begin_walk(made, -1);
	walk_for(made, FINISH_MS, SMALL_TREE);
	made->small = made->judged;
	/* A finished walk gives the exact starting size, so nothing needs an estimate. */
	if (made->small) {
		made->baseline = made->tally.bytes;
		made->doubtful = made->unexplained = made->freed = made->grown = 0;
		made->exceeded = false;
	}
	*growth = made;
	return 0;
}

static bool
alarmed(const struct growth *growth)
{
	return growth->grown + growth->rise > growth->limit;
}

bool
growth_has_seen(const struct growth *growth, uint64_t time)
{
	return !growth->tree && growth->tally.began_at >= time;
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
		walk_for(growth, alarmed(growth) ? SLICE_MS : QUIET_SLICE_MS, UINT64_MAX);
	if (!growth->tree)
		return now + growth->interval;
	return alarmed(growth) ? now : now + QUIET_PAUSE_MS;
}

void
growth_finish(struct growth *growth)
{
	bool needed;

	look(growth);
	needed = alarmed(growth) || (growth->blind && growth->judged);
	if (growth->exceeded || !(needed || growth->small))
		return;
	begin_walk(growth, -1);
	walk_for(growth, FINISH_MS, needed ? UINT64_MAX : 4 * SMALL_TREE);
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
	fd_close(&growth->root);
	free(growth);
}
