/*
 * Resident sizes are quick to read, but count a shared page once for each process that maps it.
 * So they are only an upper bound, which says when the slow, true measure is worth taking.
 */
#include "launcher/watch/sample.h"

#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "launcher/watch/processes.h"

#define INTERVAL_MS 10
#define INTERVAL_MAX_MS 100
#define STILL_SHARE 20  /* of the time for which nothing has changed */
#define MEASURE_REST 50 /* times as long as the last measure took */
#define MEASURE_REST_MAX_MS 1000
#define TMPFS_INODE_BYTES 1024 /* the kernel's own estimate */
#define SEGMENT_RSS_COLUMN 14  /* from 0; swap follows it */

struct count {
	uint64_t processes, tasks, bytes;
	bool overlaps; /* `bytes` may hold a page more than once */
};

static uint64_t
tmpfs_bytes(int fd)
{
	struct statfs usage;

	if (fd < 0 || fstatfs(fd, &usage) < 0)
		return 0;
	return (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize +
	       (usage.f_files - usage.f_ffree) * TMPFS_INODE_BYTES;
}

static uint64_t
file_bytes(int fd)
{
	struct stat status;

	return fd < 0 || fstat(fd, &status) < 0 ? 0 : (uint64_t)status.st_blocks * S_BLKSIZE;
}

static uint64_t
segment_bytes(int fd)
{
	AUTO_BUFFER struct buffer table = { .limit = 8 << 20 };
	uint64_t bytes = 0;

	if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return 0;
	buffer_read_all(&table, fd);
	for (char *at = strchr(buffer_bytes(&table), '\n'); at && at[1]; at = strchr(at, '\n')) {
		at++;
		for (int column = 0; column <= SEGMENT_RSS_COLUMN + 1; column++) {
			uint64_t value = strtoull(at, &at, 10);

			if (column >= SEGMENT_RSS_COLUMN)
				bytes += value;
		}
	}
	return bytes;
}

static struct count
count_all(const struct watch_view *view, bool divide_shared)
{
	AUTO_LISTING DIR *proc = view->proc < 0 ? NULL : listing_open(view->proc, ".");
	struct count count = { 0 };
	struct process process;

	while (proc && process_next(proc, &process)) {
		count.processes++;
		count.tasks += process.threads;
		count.overlaps |= view->memory < 0 && (count.processes > 1 || process.shared > 0);
		if (view->memory >= 0)
			count.bytes += process.anonymous + process.page_tables;
		else if (divide_shared)
			count.bytes += process_share(view->proc, &process);
		else
			count.bytes += process.anonymous + process.shared + process.swapped +
				       process.page_tables;
		fd_close(&process.directory);
	}
	count.bytes += tmpfs_bytes(view->tmp) + tmpfs_bytes(view->shm);
	count.bytes += segment_bytes(view->segments) + file_bytes(view->memory);
	return count;
}

static uint64_t
host_free_bytes(void)
{
	struct sysinfo host = { 0 };

	sysinfo(&host);
	return (uint64_t)host.freeram * host.mem_unit;
}

static bool
worth_measuring(const struct sampler *sampler, uint64_t bound, uint64_t limit)
{
	uint64_t rise = bound - MIN(bound, sampler->bound);
	uint64_t rest = MIN(sampler->cost_ms * MEASURE_REST, MEASURE_REST_MAX_MS);
	uint64_t host_free = host_free_bytes();
	bool rested = clock_now_ms() >= sampler->measured_at + rest;

	if (bound <= limit) /* only the peak is at stake */
		return rested && rise > sampler->bound / 8;
	/* Copying a page on write does not raise the bound, but it does cost the host a page. */
	rise = MAX(rise, sampler->host_free - MIN(sampler->host_free, host_free));
	return rested || sampler->bytes + rise > limit;
}

static uint64_t
measure(struct sampler *sampler, const struct watch_view *view, uint64_t bound, uint64_t limit)
{
	uint64_t began = clock_now_ms(), host_free = host_free_bytes();
	uint64_t bytes = count_all(view, true).bytes;

	/* The share of a process that ends meanwhile passes to the others, and is counted again. */
	if (bytes > limit) {
		uint64_t again = count_all(view, true).bytes;

		bytes = MIN(bytes, again);
	}
	sampler->bound = bound;
	sampler->bytes = bytes;
	sampler->host_free = host_free;
	sampler->measured_at = clock_now_ms();
	sampler->cost_ms = sampler->measured_at - began;
	return bytes;
}

/* A sandbox in which nothing has changed for a while is looked at less often. */
static uint64_t
next_due(struct sampler *sampler, const struct count *count)
{
	uint64_t now = clock_now_ms(), interval;

	if (count->bytes != sampler->last_bytes || count->tasks != sampler->last_tasks ||
	    !sampler->changed_at)
		sampler->changed_at = now;
	sampler->last_bytes = count->bytes;
	sampler->last_tasks = count->tasks;
	interval = MAX(count->processes, (now - sampler->changed_at) / STILL_SHARE);
	return now + MIN(MAX(INTERVAL_MS, interval), INTERVAL_MAX_MS);
}

uint64_t
sample_take(struct sampler *sampler, const struct watch_view *view,
	    const uint64_t limits[LIMIT_COUNT], struct watch_report *report)
{
	struct count count = count_all(view, false);
	uint64_t limit = limits[LIMIT_MEMORY], bytes = count.overlaps ? 0 : count.bytes;

	if (count.overlaps ? worth_measuring(sampler, count.bytes, limit) : bytes > limit)
		bytes = measure(sampler, view, count.bytes, limit);
	report->peak_memory = MAX(report->peak_memory, bytes);
	if (bytes > limit)
		report->exceeded |= LIMIT_BIT(LIMIT_MEMORY);

	/* A listing is no snapshot: it can hold both a task and the one that took its place. */
	if (count.tasks >= limits[LIMIT_TASKS])
		report->reached |= LIMIT_BIT(LIMIT_TASKS);
	if (count.tasks > limits[LIMIT_TASKS])
		report->most_tasks = MAX(report->most_tasks, MIN(count.tasks, sample_tasks(view)));
	if (report->most_tasks > limits[LIMIT_TASKS])
		report->exceeded |= LIMIT_BIT(LIMIT_TASKS);
	return next_due(sampler, &count);
}

uint64_t
sample_tasks(const struct watch_view *view)
{
	return count_all(view, false).tasks;
}
