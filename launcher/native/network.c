/*
 * A network namespace takes the kernel about as long as all of the mounts. So a short-lived child
 * of init makes it, and brings its loopback up, while init does those.
 */
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

#define LOOPBACK_INDEX 1 /* in every network namespace */

/* The child shares init's memory and descriptors, so it must not allocate. */
static struct {
	pid_t pid;
	int namespace; /* or a negative errno */
	_Alignas(16) char stack[32768];
} child;

static int
raise_loopback(int netlink)
{
	_Alignas(struct nlmsghdr) char bytes[512];
	struct nlmsghdr *header = mnl_nlmsg_put_header(bytes);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof(*link));
	ssize_t length;

	header->nlmsg_type = RTM_NEWLINK;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	link->ifi_index = LOOPBACK_INDEX;
	link->ifi_flags = link->ifi_change = IFF_UP;
	if (send(netlink, header, header->nlmsg_len, 0) < 0)
		return -errno;
	length = recv(netlink, bytes, sizeof(bytes), 0);
	return length < 0 || mnl_cb_run(bytes, length, 0, 0, NULL, NULL) < 0 ? -errno : 0;
}

/* It shares errno too, which it writes only when the sandbox is lost anyway. */
static int
make_namespace(void)
{
	int netlink, status, namespace;

	if (unshare(CLONE_NEWNET) < 0)
		return -errno;
	netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (netlink < 0)
		return -errno;
	status = raise_loopback(netlink);
	namespace = status < 0 ? -1 : ioctl(netlink, SIOCGSKNS);
	if (status == 0 && namespace < 0)
		status = -errno;
	close(netlink);
	return status < 0 ? status : namespace;
}

static int
child_main(UNUSED void *nothing)
{
	child.namespace = make_namespace();
	return 0;
}

int
network_begin(UNUSED struct setup *setup)
{
	child.namespace = -ECHILD;
	child.pid = clone(child_main, child.stack + sizeof(child.stack),
			  CLONE_VM | CLONE_FILES | CLONE_FS, NULL);
	return child.pid < 0 ? error_set(-errno, "cannot start a process: %m.") : 0;
}

int
network_enter(UNUSED struct setup *setup)
{
	int status = waitpid(child.pid, NULL, __WALL) < 0 ? -errno : child.namespace;

	if (status >= 0) {
		status = setns(child.namespace, CLONE_NEWNET) < 0 ? -errno : 0;
		fd_close(&child.namespace);
	}
	return status < 0 ? namespaces_refused(status, "set up the network namespace") : 0;
}
