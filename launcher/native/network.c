/* The network namespace, which holds only a loopback. */
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

int
network_raise_loopback(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return namespaces_refused(-errno, "bring up the loopback interface");
	return 0;
}

int
network_enter(UNUSED struct setup *setup)
{
	if (unshare(CLONE_NEWNET) < 0)
		return namespaces_refused(-errno, "create the network namespace");
	return network_raise_loopback();
}
