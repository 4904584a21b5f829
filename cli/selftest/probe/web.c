/* A request to the judge's origin: through the proxy, or where there is none straight to it. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/fd.h"
#include "cli/selftest/probe/probe.h"
#include "plan/plan.h"

#define REPLY_MAX (512 << 10)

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

int
probe_get(const char *route_and_place)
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
				 "Authorization: Bearer %s\r\nConnection: close\r\n\r\n",
				 place, (int)strcspn(place, "/"), place,
				 getenv(PROBE_KEY_VARIABLE) ?: "none")));
	buffer_read_all(&reply, fd); /* a reply that was cut is shown as far as it came */
	return show_reply(buffer_bytes(&reply));
}
