#include "base/socket.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

int
socket_address(const char *path, struct sockaddr_un *address)
{
	if (strlen(path) >= sizeof(address->sun_path))
		return -ENAMETOOLONG;
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	text_copy(address->sun_path, sizeof(address->sun_path), path);
	return 0;
}

int
socket_connect(const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct sockaddr_un address;

	TRY(socket_address(path, &address));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return fd_take(&fd);
}

int
socket_listen(const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct sockaddr_un address;

	TRY(socket_address(path, &address));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -errno;
	return fd_take(&fd);
}

bool
socket_is_stale(const char *path)
{
	AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	struct stat status;

	return lstat(path, &status) == 0 && S_ISSOCK(status.st_mode) &&
	       socket_address(path, &address) == 0 &&
	       connect(probe, &address, sizeof(address)) < 0 && errno == ECONNREFUSED;
}

int
socket_peer(int fd, struct ucred *peer)
{
	socklen_t size = sizeof(*peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0 ? -errno : 0;
}

int
socket_option(int fd, int name)
{
	int value;

	return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) }) ? -errno
										       : value;
}
