/*
 * osabox-userns: makes a user namespace in which the caller is root, and sends its descriptor down
 * the socket on standard output. Osabox's AppArmor profile attaches to this program alone. It reads
 * nothing and starts nothing, so no other process comes to have that profile.
 */
#include <sched.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/fd.h"

static int
make_namespace(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWUSER) < 0)
		return -errno;
	TRY(fd_write_file(AT_FDCWD, "/proc/self/uid_map", "0 %u 1", uid));
	TRY(fd_write_file(AT_FDCWD, "/proc/self/setgroups", "deny"));
	TRY(fd_write_file(AT_FDCWD, "/proc/self/gid_map", "0 %u 1", gid));
	return fd_open(AT_FDCWD, "/proc/self/ns/user", O_RDONLY, 0, 0);
}

int
main(void)
{
	if (channel_send_fd(STDOUT_FILENO, make_namespace()) == 0)
		return EXIT_SUCCESS;
	say("osabox-userns is a part of `osabox run`, and of no use alone.");
	return EXIT_FAILURE;
}
