#include "cli/osaboxctl/usage.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "launcher/watch/processes.h"

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_PARENT = 4,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME,
	STAT_REAPED_USER_TIME,
	STAT_REAPED_SYSTEM_TIME,
	STAT_THREADS = 20,
	STAT_RESIDENT = 24,
};

struct usage_row {
	pid_t pid, parent;
	struct usage usage;
};

static bool
read_row(int directory, struct usage_row *row)
{
	uint64_t fields[STAT_RESIDENT + 1] = { 0 };
	char text[1024], *at;

	if (fd_read_file(directory, "stat", text, sizeof(text)) <= 0)
		return false;
	/* A process chooses its own name, brackets and all. The state follows it. */
	at = strrchr(text, ')');
	if (!at || strlen(at) < strlen(") S"))
		return false;
	at += strlen(") S");
	for (int field = STAT_PARENT; field <= STAT_RESIDENT; field++)
		fields[field] = strtoull(at, &at, 10);
	row->pid = (pid_t)strtol(text, NULL, 10);
	row->parent = (pid_t)fields[STAT_PARENT];
	row->usage = (struct usage){
		.tasks = fields[STAT_THREADS],
		.memory = fields[STAT_RESIDENT] * sysconf(_SC_PAGESIZE),
		.cpu_ms = (fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME] +
			   fields[STAT_REAPED_USER_TIME] + fields[STAT_REAPED_SYSTEM_TIME]) *
			  1000 / sysconf(_SC_CLK_TCK),
	};
	return true;
}

void
usage_read_table(struct arena *arena, struct usage_table *table)
{
	AUTO_LISTING DIR *proc = listing_open(AT_FDCWD, "/proc");
	const struct dirent *entry;

	while (proc && (entry = readdir(proc))) {
		AUTO_CLOSE int directory = -1;
		struct usage_row row;

		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			directory = fd_open(dirfd(proc), entry->d_name, O_PATH | O_DIRECTORY, 0, 0);
		if (directory >= 0 && read_row(directory, &row))
			*ARENA_APPEND(arena, *table) = row;
	}
}

/* The directory's own owner says nothing: it is root wherever the process is not dumpable. */
int
usage_open_process(pid_t pid, uid_t owner)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_CLOSE int directory = fd_open(AT_FDCWD, arena_printf(&arena, "/proc/%d", pid),
					   O_RDONLY | O_DIRECTORY, 0, 0);
	char text[1024];

	TRY(directory);
	if (fd_read_file(directory, "status", text, sizeof(text)) <= 0 ||
	    !strstr(text, arena_printf(&arena, "\nUid:\t%u\t", owner)))
		return -ESRCH;
	return fd_take(&directory);
}

/* Init's own task and memory are not the command's, but the time of those it reaped is. */
bool
usage_sum(const struct usage_table *table, pid_t init, uid_t owner, struct usage *sum)
{
	AUTO_CLOSE int directory = usage_open_process(init, owner);
	AUTO_FREE pid_t *family = must(calloc(table->count + 1, sizeof(*family)));
	size_t count = 0;

	FOR_EACH_IN(row, *table) {
		if (directory >= 0 && row->pid == init) {
			*sum = (struct usage){ .cpu_ms = row->usage.cpu_ms };
			family[count++] = init;
		}
	}
	for (size_t next = 0; next < count; next++) {
		FOR_EACH_IN(row, *table) {
			if (row->parent != family[next] || count == table->count)
				continue;
			family[count++] = row->pid;
			sum->tasks += row->usage.tasks;
			sum->memory += row->usage.memory;
			sum->cpu_ms += row->usage.cpu_ms;
		}
	}
	return count > 0;
}
