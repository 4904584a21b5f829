/* The network namespace, which holds only a loopback. */
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>

#include "launcher/native/stages.h"

#define LOOPBACK_INDEX 1 /* in every network namespace */

static int
raise_loopback(struct mnl_socket *netlink)
{
	_Alignas(struct nlmsghdr) char bytes[512];
	struct nlmsghdr *header = mnl_nlmsg_put_header(bytes);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof(*link));
	ssize_t length;

	header->nlmsg_type = RTM_NEWLINK;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	link->ifi_index = LOOPBACK_INDEX;
	link->ifi_flags = link->ifi_change = IFF_UP;
	if (mnl_socket_sendto(netlink, header, header->nlmsg_len) < 0)
		return -errno;
	length = mnl_socket_recvfrom(netlink, bytes, sizeof(bytes));
	return length < 0 || mnl_cb_run(bytes, length, 0, 0, NULL, NULL) < 0 ? -errno : 0;
}

int
network_enter(UNUSED struct setup *setup)
{
	struct mnl_socket *netlink;
	int status;

	if (unshare(CLONE_NEWNET) < 0)
		return namespaces_refused(-errno, "create the network namespace");
	netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	status = netlink ? raise_loopback(netlink) : -errno;
	if (netlink)
		mnl_socket_close(netlink);
	return status < 0 ? namespaces_refused(status, "bring up the loopback interface") : 0;
}
