/* Making the namespaces, and what each needs before it can be used. */
#include <linux/netlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/init/stages.h"
#include "launcher/restriction.h"

/* A process may map its own ids, and only those, once it has given up setgroups(). */
int
namespaces_write_maps(int proc, uid_t uid, uid_t outer_uid, gid_t gid, gid_t outer_gid)
{
	int status = fd_write_file(proc, "self/uid_map", "%u %u 1", uid, outer_uid);

	status = status ?: fd_write_file(proc, "self/setgroups", "deny");
	status = status ?: fd_write_file(proc, "self/gid_map", "%u %u 1", gid, outer_gid);
	return status < 0 ? restriction_explain(status, "map the user's ids") : 0;
}

int
namespaces_map_ids(struct setup *setup)
{
	AUTO_CLOSE int proc = -1;

	if (setup->ids_are_mapped)
		return 0;
	proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return namespaces_write_maps(proc, setup->uid, setup->host_uid, setup->gid,
				     setup->host_gid);
}

int
namespaces_enter_ipc_and_uts(UNUSED struct setup *setup)
{
	if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return restriction_explain(-errno, "create the namespaces");
	if (sethostname(PLAN_HOSTNAME, strlen(PLAN_HOSTNAME)) < 0 || setdomainname("(none)", 6) < 0)
		return restriction_explain(-errno, "set the host name");
	return 0;
}

int
namespaces_enter_cgroup(UNUSED struct setup *setup)
{
	return unshare(CLONE_NEWCGROUP) < 0
		       ? restriction_explain(-errno, "create the cgroup namespace")
		       : 0;
}

int
namespaces_raise_loopback(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return restriction_explain(-errno, "bring up the loopback interface");
	return 0;
}

int
namespaces_enter_network(struct setup *setup)
{
	if (unshare(CLONE_NEWNET) < 0)
		return restriction_explain(-errno, "create the network namespace");
	/* Without it `osaboxctl ps` shows no ports, which is no reason to refuse a run. */
	setup->fds[SANDBOX_FD_DIAG] =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	return namespaces_raise_loopback();
}
