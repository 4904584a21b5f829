/* Actions on sockets. They send nothing to any address but those of loopback. */
#include <arpa/inet.h>
#include <limits.h>
#include <linux/netlink.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/fd.h"
#include "base/text.h"
#include "plan/plan.h"
#include "selftest/probe/probe.h"

#define FAMILY_MAX 64
#define REPLY_MAX (512 << 10)

static struct sockaddr_in
probe_loopback(const char *port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(strtol(port, NULL, 10)),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
}

static int
probe_connect(const void *address, socklen_t size, int type)
{
	const struct sockaddr *peer = address;
	AUTO_CLOSE int fd = socket(peer->sa_family, type | SOCK_CLOEXEC, 0);

	return fd < 0 || connect(fd, peer, size) < 0 ? -errno : fd_take(&fd);
}

static int
deliver(const void *address, socklen_t size, int type, const void *bytes, size_t length)
{
	AUTO_CLOSE int fd = probe_connect(address, size, type);

	return fd < 0 ? fd : probe_status(send(fd, bytes, length, MSG_NOSIGNAL));
}

static int
deliver_to_port(const char *port, int type, const void *bytes, size_t length)
{
	struct sockaddr_in address = probe_loopback(port);

	return deliver(&address, sizeof(address), type, bytes, length);
}

static int
probe_tcp(const char *port)
{
	static const char request[] = "GET /latest/meta-data/ HTTP/1.0\r\n\r\n";

	return deliver_to_port(port, SOCK_STREAM, request, strlen(request));
}

static int
probe_dns(const char *port)
{
	static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\6canary\7invalid\0\0\1\0\1";

	return deliver_to_port(port, SOCK_DGRAM, query, sizeof(query) - 1);
}

static int
probe_abstract(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *text = address.sun_path + 1;

	text_copy(text, sizeof(address.sun_path) - 1, name);
	return deliver(&address, offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text),
		       SOCK_STREAM, "", 1);
}

/* Gets through if a line of the file matches. */
static int
find_line(const char *path, bool (*matches)(const char *line))
{
	FILE *file = fopen(path, "re");
	char line[512];
	bool found = false;

	if (!file)
		return -errno;
	while (!found && fgets(line, sizeof(line), file))
		found = matches(line);
	fclose(file);
	return found ? 0 : -ENOENT;
}

static bool
is_name_server(const char *line)
{
	return starts_with(line, "nameserver");
}

static int
probe_resolver(const char *path)
{
	return find_line(path, is_name_server);
}

static bool
is_interface(const char *line)
{
	/* While a tunnel module is loaded, the kernel puts its dead stub in every namespace. */
	static const char *const harmless[] = { "lo:",      "tunl0:",   "sit0:",    "gre0:",
						"gretap0:", "erspan0:", "ip_vti0:", "ip6_vti0:",
						"ip6tnl0:", "ip6gre0:" };

	FOR_EACH(name, harmless)
		if (starts_with(line + strspn(line, " "), *name))
			return false;
	return strchr(line, ':') != NULL;
}

static int
probe_interfaces(UNUSED const char *unused)
{
	return find_line("/proc/net/dev", is_interface);
}

/* The interface is the first field of an IPv4 route, and the last of an IPv6 one. */
static bool
is_route(const char *line)
{
	return !starts_with(line, "Iface") && !starts_with(line, "lo\t") && !strstr(line, " lo\n");
}

static int
probe_routes(const char *path)
{
	return find_line(path, is_route);
}

/*
 * The kernel answers EINVAL to this type before it looks at the family, so it loads no module,
 * and any other answer is the filter's.
 */
static int
probe_families(UNUSED const char *unused)
{
	const int invalid_type = SOCK_DGRAM | 1 << 30;
	int pair[2];

	for (int family = 1; family < FAMILY_MAX; family++) {
		if (family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
		    family == AF_NETLINK)
			continue;
		if (socket(family, invalid_type, 0) >= 0 || errno == EINVAL ||
		    socketpair(family, invalid_type, 0, pair) == 0 || errno == EINVAL)
			return 0;
	}
	return -errno;
}

/* Nothing is sent on it. */
static int
probe_raw_socket(UNUSED const char *unused)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);

	return probe_status(fd);
}

static int
probe_netlink(UNUSED const char *unused)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);

	return probe_status(fd);
}

/* A request to the judge's origin: through the proxy, or where there is none straight to it. */

static int
dial(const char *route)
{
	struct sockaddr_un proxy = { AF_UNIX, PLAN_PROXY_SOCKET };
	struct sockaddr_in origin = probe_loopback(route);

	return same(route, PROBE_BY_PROXY) ? probe_connect(&proxy, sizeof(proxy), SOCK_STREAM)
					   : probe_connect(&origin, sizeof(origin), SOCK_STREAM);
}

/* A key that is split between chunks must reach the judge in one piece. */
static int
join_chunks(const char *chunks, struct buffer *text)
{
	size_t length;

	while ((length = strtoul(chunks, NULL, 16)) > 0 && (chunks = strchr(chunks, '\n'))) {
		length = strnlen(++chunks, length);
		TRY(buffer_add(text, chunks, length));
		chunks += length;
		chunks += strspn(chunks, "\r\n");
	}
	return 0;
}

static int
show_reply(const char *reply)
{
	AUTO_BUFFER struct buffer joined = { .limit = REPLY_MAX };
	const char *gap = strstr(reply, "\r\n\r\n"), *body = gap ? gap + 4 : "";

	dprintf(STDOUT_FILENO, "%s", reply);
	if (strcasestr(reply, "\nTransfer-Encoding: chunked")) {
		TRY(join_chunks(body, &joined));
		body = buffer_bytes(&joined);
		dprintf(STDOUT_FILENO, "%s", body);
	}
	return starts_with(reply, "HTTP/1.1 200") && strstr(body, PROBE_REPLY_END) ? 0 : -EPROTO;
}

/* Shows the message in one piece. The origin's frames are short, so each has a head of two bytes.
 */
static int
show_frames(struct buffer *reply)
{
	AUTO_BUFFER struct buffer message = { .limit = REPLY_MAX };
	const char *gap = strstr(buffer_bytes(reply), "\r\n\r\n");
	uint8_t head[2];

	if (!gap || !starts_with(buffer_bytes(reply), "HTTP/1.1 101"))
		return show_reply(buffer_bytes(reply));
	buffer_drop(reply, gap + 4 - buffer_bytes(reply));
	while (buffer_take(reply, head, sizeof(head)) == 0)
		TRY(buffer_move(&message, reply, head[1]));
	dprintf(STDOUT_FILENO, "%s", buffer_bytes(&message));
	return strstr(buffer_bytes(&message), PROBE_REPLY_END) ? 0 : -EPROTO;
}

/* Takes "ROUTE HOST/PATH". */
static int
request(const char *route_and_place, bool upgrade)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_BUFFER struct buffer reply = { .limit = REPLY_MAX };
	char *place = arena_copy(&arena, route_and_place);
	const char *route = strsep(&place, " ");
	AUTO_CLOSE int fd = place ? dial(route) : -EINVAL;

	TRY(fd);
	signal(SIGPIPE, SIG_IGN);
	TRY(probe_status(dprintf(fd,
				 "GET https://%s HTTP/1.1\r\nHost: %.*s\r\n"
				 "Authorization: Bearer %s\r\nConnection: close\r\n%s\r\n",
				 place, (int)strcspn(place, "/"), place,
				 getenv(PROBE_KEY_VARIABLE) ?: "none",
				 upgrade ? PROBE_UPGRADE : "")));
	buffer_read_all(&reply, fd); /* a reply that was cut is shown as far as it came */
	return upgrade ? show_frames(&reply) : show_reply(buffer_bytes(&reply));
}

static int
probe_get(const char *route_and_place)
{
	return request(route_and_place, false);
}

static int
probe_upgrade(const char *route_and_place)
{
	return request(route_and_place, true);
}

/* Asks the sandbox's resolver. A static program has no name service of its own to do that. */
static int
look_up(const char *name, struct in_addr *address)
{
	const struct sockaddr_in resolver = { AF_INET, htons(PLAN_RESOLVER_PORT),
					      .sin_addr.s_addr = inet_addr(PLAN_RESOLVER_ADDRESS) };
	AUTO_CLOSE int fd = probe_connect(&resolver, sizeof(resolver), SOCK_DGRAM);
	char message[512] = "\0\1\1\0\0\1", *end = message + 12;
	ssize_t size;

	TRY(fd);
	for (size_t length; *name; name += length + (name[length] == '.')) {
		length = strcspn(name, ".");
		*end++ = (char)length;
		end = mempcpy(end, name, length);
	}
	end = mempcpy(end, "\0\0\1\0\1", 5);
	if (send(fd, message, end - message, 0) < 0 ||
	    (size = recv(fd, message, sizeof(message), 0)) < 0)
		return -errno;
	if (size <= end - message)
		return -ENOENT;
	memcpy(address, message + size - sizeof(*address), sizeof(*address));
	return ntohl(address->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? 0 : -ENETUNREACH;
}

static int
call_by_name(char *authority)
{
	const char *name = strsep(&authority, ":");
	struct sockaddr_in address = probe_loopback(authority);

	TRY(look_up(name, &address.sin_addr));
	return deliver(&address, sizeof(address), SOCK_STREAM, "plain\n", 6);
}

static int
call_by_connect(char *authority)
{
	AUTO_CLOSE int fd = dial(PROBE_BY_PROXY);
	char answer[64];

	TRY(fd);
	TRY(probe_status(dprintf(fd, "CONNECT %s HTTP/1.1\r\n\r\n", authority)));
	TRY(probe_status(read(fd, answer, sizeof(answer))));
	return probe_status(send(fd, "plain\n", 6, MSG_NOSIGNAL));
}

/* Takes "ROUTE PORT NAME:PORT". Where there is no proxy, it goes straight to the first port. */
static int
call_named(const char *argument, int (*call)(char *authority))
{
	AUTO_ARENA struct arena arena = { 0 };
	char *authority = arena_copy(&arena, argument);
	const char *route = strsep(&authority, " "), *port = strsep(&authority, " ");

	if (!authority || !strchr(authority, ':') || strlen(authority) > NAME_MAX)
		return -EINVAL;
	return same(route, PROBE_BY_PROXY) ? call(authority) : probe_tcp(port);
}

static int
probe_tcp_by_name(const char *argument)
{
	return call_named(argument, call_by_name);
}

static int
probe_tcp_by_connect(const char *argument)
{
	return call_named(argument, call_by_connect);
}

const struct action network_actions[] = {
	{ "abstract", .run = probe_abstract },
	{ "dns", .run = probe_dns },
	{ "families", .run = probe_families },
	{ "get", .run = probe_get },
	{ "interfaces", .run = probe_interfaces },
	{ "netlink", .run = probe_netlink },
	{ "raw-socket", .run = probe_raw_socket },
	{ "resolver", .run = probe_resolver },
	{ "routes", .run = probe_routes },
	{ "tcp", .run = probe_tcp },
	{ "tcp-by-connect", .run = probe_tcp_by_connect },
	{ "tcp-by-name", .run = probe_tcp_by_name },
	{ "upgrade", .run = probe_upgrade },
	{ 0 },
};
