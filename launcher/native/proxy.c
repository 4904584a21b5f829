/* The ports inside on which the proxy is found. */
#include <arpa/inet.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

#define HTTPS_PORT 443

static int
listen_on(uint16_t port, int *listener)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in address = {
		AF_INET, htons(port), { inet_addr(PLAN_PROXY_ADDRESS) }, { 0 }
	};

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return error_set(-errno, "cannot open port %u for the proxy: %m.", port);
	*listener = fd_take(&fd);
	return 0;
}

/* A socket stays in the namespace of its birth, whoever holds it. So the proxy needs no relay. */
int
proxy_listen(struct setup *setup)
{
	if (!setup->plan->listen)
		return 0;
	TRY(listen_on(PLAN_PROXY_PORT, &setup->fds[RUN_FD_PROXY_PORT]));
	return listen_on(HTTPS_PORT, &setup->fds[RUN_FD_HTTPS_PORT]);
}
