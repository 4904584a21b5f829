/* Unix stream sockets. Each function returns a negative errno and records no message. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

int socket_address(const char *path, struct sockaddr_un *address);
int socket_connect(const char *path);
int socket_listen(const char *path); /* non-blocking, with the mode that the umask leaves */

int socket_option(int fd, int name); /* the value of one of SOL_SOCKET that is an int */

/* What a crash leaves behind: a socket on which nobody listens. */
bool socket_is_stale(const char *path);

/* The kernel's word on who connected, or on who listens. */
int socket_peer(int fd, struct ucred *peer);
