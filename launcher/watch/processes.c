#include "launcher/watch/processes.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_START = 22,
	STAT_SIZE = 23,
	STAT_FIELDS
};

#define FORKED_WITHOUT_EXEC 0x40 /* the kernel's PF_FORKNOEXEC */
#define VFORK_GRACE_MS 100

static int
read_text(int directory, const char *name, struct buffer *text)
{
	AUTO_CLOSE int fd = fd_open(directory, name, O_RDONLY, 0, 0);

	TRY(fd);
	return buffer_read_all(text, fd);
}

/* `key` starts with a newline, which the kernel escapes in a process's name. */
static uint64_t
number_after(const struct buffer *text, const char *key)
{
	const char *found = strstr(buffer_bytes(text), key);

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static bool
read_task(int parent, const char *name, struct process *process)
{
	AUTO_BUFFER struct buffer status = { .limit = PROCESS_TEXT_MAX };
	AUTO_CLOSE int directory = -1;

	if (!isdigit((unsigned char)name[0]))
		return false;
	directory = fd_open(parent, name, O_PATH | O_DIRECTORY, 0, 0);
	if (directory < 0 || read_text(directory, "status", &status) < 0)
		return false;
	*process = (struct process){
		.directory = fd_take(&directory),
		.threads = number_after(&status, "\nThreads:"),
		.anonymous = number_after(&status, "\nRssAnon:") * 1024,
		.shared = number_after(&status, "\nRssShmem:") * 1024,
		.swapped = number_after(&status, "\nVmSwap:") * 1024,
		.page_tables = number_after(&status, "\nVmPTE:") * 1024,
	};
	return true;
}

/* Once its main thread has exited, a process shows no memory. Read a live thread instead. */
static void
follow_living_thread(struct process *process)
{
	AUTO_LISTING DIR *threads = listing_open(process->directory, "task");
	const struct dirent *entry;
	struct process thread;

	while (threads && process->page_tables == 0 && (entry = readdir(threads))) {
		if (read_task(dirfd(threads), entry->d_name, &thread)) {
			fd_close(&process->directory);
			*process = thread;
		}
	}
}

bool
process_next(DIR *proc, struct process *process)
{
	const struct dirent *entry;

	while ((entry = readdir(proc))) {
		if (same(entry->d_name, "1") || !read_task(dirfd(proc), entry->d_name, process))
			continue;
		if (process->page_tables == 0 && process->threads > 1)
			follow_living_thread(process);
		return true;
	}
	return false;
}

static bool
read_stat(int directory, const char *path, uint64_t fields[STAT_FIELDS])
{
	char text[1024];
	const char *at =
		fd_read_file(directory, path, text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;

	for (int field = 3; at && field < STAT_FIELDS; field++) {
		at = strchr(at + 1, ' ');
		fields[field] = at ? strtoull(at, NULL, 10) : 0;
	}
	return at != NULL;
}

/*
 * Between vfork() and exec() a child shows all of its parent's memory as its own, and /proc does
 * not say so. A new child that has not exec'd and is just its parent's size is taken for one.
 */
static bool
borrows_memory(int proc, const struct process *process)
{
	uint64_t own[STAT_FIELDS], parent[STAT_FIELDS], born_ms;
	struct timespec now;
	char path[32];

	if (!read_stat(process->directory, "stat", own) || !(own[STAT_FLAGS] & FORKED_WITHOUT_EXEC))
		return false;
	clock_gettime(CLOCK_BOOTTIME, &now);
	born_ms = own[STAT_START] * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
	if ((uint64_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000) > born_ms + VFORK_GRACE_MS)
		return false;
	snprintf(path, sizeof(path), "%u/stat", (unsigned)own[STAT_PARENT]);
	return read_stat(proc, path, parent) && parent[STAT_SIZE] == own[STAT_SIZE];
}

static bool
maps_nameless_memory(const char *heading)
{
	static const char *const names[] = { "/dev/zero", "/memfd:", "[anon_shmem:" };
	const char *name = strpbrk(heading, "/[");

	FOR_EACH(prefix, names)
		if (name && starts_with(name, *prefix))
			return true;
	return false;
}

/* Its share of anonymous shared memory. A tmpfs or a System V segment is counted by itself. */
static uint64_t
nameless_share(const struct process *process)
{
	int fd = fd_open(process->directory, "smaps", O_RDONLY, 0, 0);
	FILE *maps = fd < 0 ? NULL : must(fdopen(fd, "r"));
	AUTO_FREE char *line = NULL;
	bool nameless = false;
	uint64_t bytes = 0;
	size_t size = 0;

	if (!maps)
		return 0;
	while (getline(&line, &size, maps) > 0) {
		if (!isupper((unsigned char)line[0]))
			nameless = maps_nameless_memory(line);
		else if (nameless && starts_with(line, "Pss:"))
			bytes += strtoull(line + strlen("Pss:"), NULL, 10) * 1024;
	}
	fclose(maps);
	return bytes;
}

uint64_t
process_share(int proc, const struct process *process)
{
	AUTO_BUFFER struct buffer totals = { .limit = PROCESS_TEXT_MAX };
	uint64_t bytes = process->page_tables;
	int status;

	if (borrows_memory(proc, process))
		return 0;
	status = read_text(process->directory, "smaps_rollup", &totals);
	if (status == -ESRCH || faccessat(process->directory, "stat", F_OK, 0) < 0)
		return 0;
	if (status < 0)
		return bytes + process->anonymous + process->shared + process->swapped;
	bytes +=
		(number_after(&totals, "\nPss_Anon:") + number_after(&totals, "\nSwapPss:")) * 1024;
	return number_after(&totals, "\nPss_Shmem:") ? bytes + nameless_share(process) : bytes;
}
