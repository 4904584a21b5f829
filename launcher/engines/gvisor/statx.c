/*
 * Preloaded at rung 3. The gVisor of Debian 12 refuses AT_NO_AUTOMOUNT, with which ls(1) and
 * stat(1) ask about every file. gVisor has no automounts, so the flag can go.
 */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int directory, const char *path, int flags, unsigned mask, void *status);

int
statx(int directory, const char *path, int flags, unsigned mask, void *status)
{
	return (int)syscall(SYS_statx, directory, path, flags & ~AT_NO_AUTOMOUNT, mask, status);
}
