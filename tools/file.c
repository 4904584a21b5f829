/*
 * osabox-file: reads or writes one file for a session's gateway. It runs in the sandbox as any
 * other command does, and so can reach nothing that a command cannot.
 *
 *     file read PATH OFFSET LENGTH     to standard output
 *     file write PATH [MODE]           from standard input; MODE is octal
 */
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"

/* Without waiting, as for a FIFO. */
static int
open_regular(const char *path, int flags)
{
	AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
	struct stat status;

	if (fd < 0 && errno != ENXIO)
		return error_set(-errno, "cannot open %s: %m.", path);
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(-EINVAL, "%s is not a regular file. Use a command for it.", path);
	return fd_take(&fd);
}

static int
copy(int from, int to, uint64_t most)
{
	char chunk[64 << 10];
	ssize_t length = 0;

	for (; most > 0 && (length = read(from, chunk, MIN(most, sizeof(chunk)))) > 0;
	     most -= length)
		TRY(fd_write_all(to, chunk, length));
	return length < 0 ? -errno : 0;
}

static int
read_file(const char *path, uint64_t offset, uint64_t length)
{
	AUTO_CLOSE int fd = open_regular(path, O_RDONLY);
	int status;

	TRY(fd);
	status = lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : copy(fd, STDOUT_FILENO, length);
	return status < 0 ? error_set(status, "cannot read %s: %m.", path) : 0;
}

/* Whatever goes wrong here, opening the file then says. */
static void
make_parents(const char *path)
{
	AUTO_FREE char *partial = must(strdup(path));

	for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(partial, 0777);
	}
}

static int
write_file(const char *path, const char *mode)
{
	AUTO_CLOSE int fd = -1;
	int status;

	make_parents(path);
	TRY(fd = open_regular(path, O_WRONLY | O_CREAT));
	if ((mode && fchmod(fd, strtoul(mode, NULL, 8)) < 0) || ftruncate(fd, 0) < 0)
		status = -errno;
	else
		status = copy(STDIN_FILENO, fd, UINT64_MAX);
	return status < 0 ? error_set(status, "cannot write %s: %m.", path) : 0;
}

int
main(int argc, char **argv)
{
	int status = error_set(-EINVAL, "osabox-file serves a session's file.read and file.write.");

	if (argc == 5 && same(argv[1], "read"))
		status = read_file(argv[2], strtoull(argv[3], NULL, 10),
				   strtoull(argv[4], NULL, 10));
	else if ((argc == 3 || argc == 4) && same(argv[1], "write"))
		status = write_file(argv[2], argv[3]);
	if (status < 0)
		say("%s", error_text());
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
