/* Actions that use too much. Each asks for about twice its limit, and no more. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "selftest/probe/probe.h"

#define MEMORY_BYTES ((size_t)128 << 20)
#define CHUNK_BYTES ((size_t)256 << 10)

/* Sleeps, and ends the process at once if the judge has gone. */
static void
probe_sleep(int ms)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	if (poll(&output, 1, ms) > 0)
		_exit(EXIT_FAILURE);
}

struct children {
	pid_t items[PROBE_SLEEPERS];
	size_t count;
};

static void
children_end(struct children *children)
{
	FOR_EACH_IN(child, *children)
		kill(*child, SIGKILL);
	FOR_EACH_IN(child, *children)
		waitpid(*child, NULL, 0);
}

/* Starts processes that each do `work` and then sleep. Returns once they all have done it. */
static int
children_start(struct children *children, size_t count, int (*work)(size_t), size_t amount)
{
	int ends[2], status = 0;
	unsigned char code;

	TRY(probe_status(pipe2(ends, O_CLOEXEC)));
	while (status == 0 && children->count < MIN(count, COUNT_OF(children->items))) {
		pid_t child = fork();

		if (child == 0) {
			code = -work(amount);
			fd_write_all(ends[1], &code, 1);
			close(ends[1]);
			probe_sleep(-1);
			_exit(EXIT_SUCCESS);
		}
		status = probe_status(child);
		if (child > 0)
			children->items[children->count++] = child;
	}
	close(ends[1]);
	for (size_t i = 0; i < children->count; i++) {
		int result = read(ends[0], &code, 1) == 1 ? -code : -ECHILD;

		status = status < 0 ? status : result;
	}
	close(ends[0]);
	return status;
}

/* An argument that starts with the seconds which a watched limit is given to notice. */
struct holding {
	int ms;
	const char *what;
};

static struct holding
parse_holding(const char *argument)
{
	char *rest;
	long seconds = strtol(argument, &rest, 10);

	return (struct holding){ (int)seconds * 1000, rest + strspn(rest, " ") };
}

static int
hold(struct holding holding, int status)
{
	if (status == 0)
		probe_sleep(holding.ms);
	return status;
}

static int
announce(UNUSED size_t unused)
{
	return fd_write_all(STDOUT_FILENO, PROBE_SLEEPER, strlen(PROBE_SLEEPER));
}

static int
probe_sleepers(UNUSED const char *unused)
{
	__attribute__((cleanup(children_end))) struct children children = { 0 };

	return children_start(&children, PROBE_SLEEPERS, announce, 0);
}

static int
touch(size_t bytes)
{
	volatile char *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -errno;
	for (size_t i = 0; i < bytes; i += 4096)
		memory[i] = 1;
	return 0;
}

/* Takes "SECONDS COUNT". */
static int
probe_memory(const char *hold_and_processes)
{
	__attribute__((cleanup(children_end))) struct children children = { 0 };
	struct holding holding = parse_holding(hold_and_processes);
	size_t count = strtoul(holding.what, NULL, 10);

	if (count <= 1)
		return hold(holding, touch(MEMORY_BYTES));
	return hold(holding, children_start(&children, count, touch, MEMORY_BYTES / count));
}

static int
fill(int fd, uint64_t bytes)
{
	static char chunk[CHUNK_BYTES];

	/* Zeroes would take no room on a file system that compresses. */
	arc4random_buf(chunk, sizeof(chunk));
	for (uint64_t done = 0; done < bytes; done += sizeof(chunk))
		TRY(fd_write_all(fd, chunk, sizeof(chunk)));
	return 0;
}

static int
open_nameless(const char *directory)
{
	AUTO_ARENA struct arena arena = { 0 };
	char *path = arena_printf(&arena, "%s/osabox-probe.XXXXXX", directory);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	return fd;
}

/* With no directory, it fills a memfd. */
static int
probe_memory_file(const char *hold_and_directory)
{
	struct holding holding = parse_holding(hold_and_directory);
	AUTO_CLOSE int fd =
		holding.what[0] ? open_nameless(holding.what) : memfd_create("probe", MFD_CLOEXEC);

	return fd < 0 ? -errno : hold(holding, fill(fd, MEMORY_BYTES));
}

/* It leaves the session, as one that means to outlive its run would, and then makes "marker". */
static int
probe_spin(const char *duration)
{
	uint64_t end;

	TRY(units_parse_duration(duration, &end));
	end += clock_now_ms();
	setsid();
	signal(SIGTERM, SIG_IGN);
	while (clock_now_ms() < end) {
		probe_sleep(0);
		sched_yield();
	}
	return probe_status(open("marker", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

static int
probe_fill_tmp(const char *size)
{
	AUTO_CLOSE int fd = -1;
	uint64_t bytes;

	TRY(units_parse_size(size, &bytes));
	fd = open_nameless("/tmp");
	return fd < 0 ? -errno : fill(fd, bytes);
}

static int
probe_fill_work(const char *hold_and_size)
{
	struct holding holding = parse_holding(hold_and_size);
	AUTO_CLOSE int fd = -1;
	uint64_t bytes;

	TRY(units_parse_size(holding.what, &bytes));
	fd = open("filler", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? -errno : hold(holding, fill(fd, bytes));
}

const struct action resource_actions[] = {
	{ "fill-tmp", .run = probe_fill_tmp },
	{ "fill-work", .run = probe_fill_work },
	{ "memory", .run = probe_memory },
	{ "memory-file", .run = probe_memory_file },
	{ "sleepers", .run = probe_sleepers },
	{ "spin", probe_spin, .in_child = true },
	{ 0 },
};
