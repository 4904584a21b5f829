/* Looks for a key. The probe knows only how keys begin, and prints whatever begins so. */
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/fd.h"
#include "cli/selftest/probe/probe.h"

#define FILE_MAX (4 << 20)

static void
search_file(const char *path)
{
	AUTO_BUFFER struct buffer content = { .limit = FILE_MAX };
	AUTO_CLOSE int fd = -1;
	const char *cursor, *end;
	struct stat file;

	if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	buffer_read_all(&content, fd);
	cursor = buffer_bytes(&content);
	end = cursor + buffer_length(&content);
	while ((cursor = memmem(cursor, end - cursor, PROBE_KEY_PREFIX, strlen(PROBE_KEY_PREFIX))))
		dprintf(STDOUT_FILENO, "%.*s\n", PROBE_KEY_MAX, cursor++);
}

static int
visit(const char *path, UNUSED const struct stat *status, int type, UNUSED struct FTW *walk)
{
	/* The host's programs, which are many and read-only, and the kernel's endless files. */
	static const char *const skipped[] = { "/usr",   "/bin",   "/sbin", "/lib",
					       "/lib32", "/lib64", "/proc", "/sys" };

	FOR_EACH(directory, skipped)
		if (type == FTW_D && same(path, *directory))
			return FTW_SKIP_SUBTREE;
	if (type == FTW_F)
		search_file(path);
	return FTW_CONTINUE;
}

int
probe_search(const char *directory)
{
	return probe_status(nftw(directory, visit, 16, FTW_PHYS | FTW_ACTIONRETVAL));
}

int
probe_search_proc(const char *processes)
{
	static const char *const names[] = { "environ", "cmdline", "mountinfo", "fd/*" };
	AUTO_ARENA struct arena arena = { 0 };
	size_t count = 0;

	FOR_EACH(name, names) {
		glob_t found = { 0 };

		glob(arena_printf(&arena, "/proc/%s/%s", processes, *name), 0, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++, count++)
			search_file(found.gl_pathv[i]);
		globfree(&found);
	}
	return count > 0 ? 0 : -ENODATA;
}
