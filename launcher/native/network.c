/* The network namespace, which holds only a loopback. */
#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>

#include "base/fd.h"
#include "launcher/native/stages.h"

#define HTTPS_PORT 443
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
network_listen(struct setup *setup)
{
	if (!setup->plan->listen)
		return 0;
	TRY(listen_on(PLAN_PROXY_PORT, &setup->fds[RUN_FD_PROXY_PORT]));
	return listen_on(HTTPS_PORT, &setup->fds[RUN_FD_HTTPS_PORT]);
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
