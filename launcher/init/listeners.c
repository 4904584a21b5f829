/*
 * The proxy's sockets. A socket stays in the network namespace of its birth, whoever holds it, so
 * init makes them and the proxy needs no relay.
 */
#include "launcher/init/listeners.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <unistd.h>

#include "base/fd.h"
#include "launcher/init/stages.h"
#include "plan/ports.h"

#define LOOPBACK_INDEX 1
#define SECOND_IPV6_ADDRESS "fd05:ab0c::2"

/* Returns the kernel's answer. */
static int
add_address(int family, const char *text, uint8_t bits)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct {
		struct nlmsghdr header;
		struct ifaddrmsg address;
		struct rtattr attribute;
		struct in6_addr bytes;
	} request = {
		{ NLMSG_LENGTH(sizeof(struct ifaddrmsg) + RTA_LENGTH(size)), RTM_NEWADDR,
		  .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_ACK },
		{ family, bits, IFA_F_NODAD, RT_SCOPE_HOST, LOOPBACK_INDEX },
		.attribute = { RTA_LENGTH(size), IFA_LOCAL },
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr outcome;
	} answer = { 0 };

	inet_pton(family, text, &request.bytes);
	if (fd < 0 || send(fd, &request, request.header.nlmsg_len, 0) < 0 ||
	    recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -errno;
	return answer.outcome.error;
}

/*
 * Under AI_ADDRCONFIG, glibc looks up no IPv4 address unless an interface has one beside 127.0.0.1.
 * Once it has, glibc gives no IPv6 address, not even ::1, unless there is a second of those too.
 * If they cannot be added, only such lookups fail, as they do without a grant.
 */
static void
add_second_addresses(void)
{
	int status = add_address(AF_INET6, SECOND_IPV6_ADDRESS, 128);

	if (status == 0 || status == -EOPNOTSUPP) /* the kernel has no IPv6 */
		(void)add_address(AF_INET, PLAN_PROXY_ADDRESS, 8);
}

static int
fail(int code, unsigned port)
{
	return error_set(code, "cannot open port %u for the proxy: %m.", port);
}

int
listeners_open(const struct plan_port *port, bool at_once)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int status = fd < 0 ? -errno : at_once ? plan_port_listen(port, fd) : 0;

	return status < 0 ? fail(status, port->port) : fd_take(&fd);
}

/* Where every resolver library asks if there is no /etc/resolv.conf, as in an image. */
static int
open_resolver(void)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const struct sockaddr_in address = { AF_INET, htons(PLAN_RESOLVER_PORT),
					     .sin_addr.s_addr = inet_addr(PLAN_RESOLVER_ADDRESS) };

	if (fd < 0 || bind(fd, &address, sizeof(address)) < 0)
		return fail(-errno, PLAN_RESOLVER_PORT);
	return fd_take(&fd);
}

int
listeners_open_fixed(struct setup *setup)
{
	static const struct plan_port proxy = { .port = PLAN_PROXY_PORT },
				      https = { .port = PLAN_HTTPS_PORT };

	add_second_addresses();
	TRY(setup->fds[SANDBOX_FD_PROXY_PORT] = listeners_open(&proxy, true));
	TRY(setup->fds[SANDBOX_FD_HTTPS_PORT] = listeners_open(&https, true));
	TRY(setup->fds[SANDBOX_FD_RESOLVER] = open_resolver());
	return 0;
}

int
listeners_queue(struct setup *setup, int (*make)(const struct plan_port *, void *), void *context)
{
	AUTO_CLOSE int queue = -1;

	if (setup->plan->ports.count > 0 && channel_pair(&queue, &setup->fds[SANDBOX_FD_PORTS]) < 0)
		return error_set(-errno, "cannot make a channel for the proxy's ports: %m.");
	FOR_EACH_IN(port, setup->plan->ports) {
		AUTO_CLOSE int fd = make(port, context);
		int status = fd < 0 ? fd : channel_send_fd(queue, fd);

		if (status < 0)
			return fail(status, port->port);
	}
	return 0;
}

static int
make_port(const struct plan_port *port, UNUSED void *context)
{
	return listeners_open(port, !plan_port_is_late(port));
}

int
listeners_open_all(struct setup *setup)
{
	if (!setup->plan->listen)
		return 0;
	TRY(listeners_open_fixed(setup));
	return listeners_queue(setup, make_port, NULL);
}
