#include "base/fd.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

void
fd_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(fd_take(fd));
	errno = saved;
}

int
fd_open(int directory, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .mode = mode, .resolve = resolve };
	int fd, tries = 64;

	/* A confined lookup of ".." gives EAGAIN if anything on the host was renamed meanwhile. */
	do
		fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
	while (fd < 0 && (errno == EINTR || errno == EAGAIN) && --tries > 0);
	return fd < 0 ? -errno : fd;
}

int
fd_private_directory(int parent, const char *name)
{
	if (mkdirat(parent, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	return fd_open(parent, name, O_RDONLY | O_DIRECTORY, 0, FD_BENEATH);
}

int
fd_write_all(int fd, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t sent =
			TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));

		if (sent < 0)
			return -errno;
		done += sent;
	}
	return 0;
}

ssize_t
fd_read_file(int directory, const char *path, char *text, size_t size)
{
	AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, size - 1));

	if (length < 0)
		return -errno;
	text[length] = '\0';
	return length;
}

int
fd_write_file(int directory, const char *path, const char *format, ...)
{
	AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	char text[256];
	va_list arguments;
	int length;

	if (fd < 0)
		return -errno;
	va_start(arguments, format);
	length = vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (length < 0 || (size_t)length >= sizeof(text))
		return -EMSGSIZE;
	return fd_write_all(fd, text, length);
}

bool
fd_await(int fd, short events, uint64_t deadline)
{
	struct pollfd wait = { .fd = fd, .events = events };

	return TEMP_FAILURE_RETRY(poll(&wait, 1, clock_timeout(deadline))) > 0;
}

/* Each goes by way of a higher number, since it may sit in another's place. */
int
fd_arrange(int *from, const int *to, size_t count)
{
	int spare = (int)count;

	for (size_t i = 0; to && i < count; i++)
		spare = MAX(spare, to[i] + 1);
	for (size_t i = 0; i < count; i++) {
		AUTO_CLOSE int nothing = from[i] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

		from[i] = fcntl(MAX(from[i], nothing), F_DUPFD_CLOEXEC, spare);
		if (from[i] < 0)
			return -errno;
	}
	for (size_t i = 0; i < count; i++) {
		if (dup2(from[i], to ? to[i] : (int)i) < 0)
			return -errno;
		fd_close(&from[i]);
	}
	return 0;
}

int
fd_close_others(const int *keep, size_t count)
{
	for (unsigned first = 3;;) {
		unsigned next = INT_MAX; /* gVisor takes no higher */

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= (int)first)
				next = MIN(next, (unsigned)keep[i]);
		if (next > first && close_range(first, next - 1, 0) < 0)
			return -errno;
		if (next == INT_MAX)
			return 0;
		first = next + 1;
	}
}

int
fd_reserve_standard(void)
{
	int closed = 0;

	for (int fd = 0; fd <= 2; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			continue;
		if (open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
			return -EBADF;
		closed |= 1 << fd;
	}
	return closed;
}

bool
fd_is_full(int fd)
{
	struct statfs usage;

	if (fd < 0 || fstatfs(fd, &usage) < 0)
		return false;
	return (usage.f_blocks > 0 && usage.f_bfree == 0) ||
	       (usage.f_files > 0 && usage.f_ffree == 0);
}

void
fd_raise_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}
