#include "tools/client/fetch.h"

#include <ctype.h>
#include <poll.h>
#include <strings.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/socket.h"
#include "config.h"
#include "plan/plan.h"

#define TOKEN_CHARACTERS                                                                           \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

static const char *const own_headers[] = { "Host", "Content-Length", "Transfer-Encoding", NULL };

/* A key may travel in a header of any name, so only these follow a redirect to another origin. */
static const char *const harmless_headers[] = {
	"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Range", "User-Agent", NULL,
};

struct hop {
	struct response_sink final;
	bool is_redirect;
};

static bool
is_among(const char *name, const char *const *names)
{
	while (*names && strcasecmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

int
fetch_set_method(struct fetch_request *request, const char *method)
{
	char *upper = arena_copy(request->arena, method);

	if (!*method || method[strspn(method, TOKEN_CHARACTERS)])
		return error_set(-EINVAL, "\"%.40s\" is not a method. Write one such as POST.",
				 method);
	for (char *at = upper; *at; at++)
		*at = (char)toupper((uint8_t)*at);
	request->method = upper;
	return 0;
}

int
fetch_add_header(struct fetch_request *request, const char *line)
{
	size_t length = strspn(line, TOKEN_CHARACTERS);
	const char *name = arena_copy_bytes(request->arena, line, length), *value;

	/* The line is not quoted back: it may hold a key. */
	if (length == 0 || line[length] != ':')
		return error_set(-EINVAL, "write a header as -H 'Name: value'.");
	value = line + length + 1;
	for (const char *at = value; *at; at++)
		if (iscntrl((uint8_t)*at) && *at != '\t')
			return error_set(-EINVAL,
					 "the header %s has a line break or a control character. "
					 "Write it as one line of text.",
					 name);
	if (is_among(name, own_headers))
		return error_set(-EINVAL, "fetch writes the header %s itself. Leave it out.", name);
	*ARENA_APPEND(request->arena, request->headers) =
		(struct http_field){ name,
				     arena_copy(request->arena, value + strspn(value, " \t")) };
	return 0;
}

static int
write_default(struct buffer *head, const struct fetch_request *request, const char *name,
	      const char *value)
{
	FOR_EACH_IN(header, request->headers)
		if (strcasecmp(header->name, name) == 0)
			return 0;
	return buffer_printf(head, "%s: %s\r\n", name, value);
}

/* No "Connection: close": a body that ends with the connection cannot be told from a cut one. */
static int
write_head(struct buffer *head, const struct fetch_request *request)
{
	static const char *const with_body[] = { "POST", "PUT", "PATCH", NULL };

	TRY(buffer_printf(head, "%s %s HTTP/1.1\r\nHost: %s\r\n", request->method,
			  url_text(request->arena, &request->url), request->url.authority));
	FOR_EACH_IN(header, request->headers)
		TRY(buffer_printf(head, "%s: %s\r\n", header->name, header->value));
	TRY(write_default(head, request, "User-Agent", "osabox-fetch/" OSABOX_VERSION));
	TRY(write_default(head, request, "Accept", "*/*"));
	if (request->body)
		TRY(write_default(head, request, "Content-Type",
				  "application/x-www-form-urlencoded"));
	if (request->body || is_among(request->method, with_body))
		TRY(buffer_printf(head, "Content-Length: %zu\r\n",
				  request->body ? buffer_length(request->body) : 0));
	return buffer_printf(head, "\r\n");
}

/* Returns how much has been sent now. If the peer reads no more, its answer will say why. */
static size_t
send_some(int fd, const struct buffer *head, const struct buffer *body, size_t sent)
{
	const struct buffer *part = sent < buffer_length(head) ? head : body;
	size_t offset = part == head ? sent : sent - buffer_length(head);
	ssize_t length = send(fd, buffer_bytes(part) + offset, buffer_length(part) - offset,
			      MSG_DONTWAIT | MSG_NOSIGNAL);

	if (length >= 0)
		return sent + length;
	return errno == EAGAIN ? sent : SIZE_MAX;
}

static int
receive_some(int fd, struct response *response)
{
	char bytes[1 << 16];
	ssize_t length = recv(fd, bytes, sizeof(bytes), 0);

	if (length < 0)
		return error_set(-errno, "the transfer was cut: %m. `osaboxctl log` says why.");
	return response_feed(response, bytes, length);
}

/* Both ways at once: a refusal or an echo may come before the body has all gone out. */
static int
exchange(const char *socket_path, const struct fetch_request *request, struct response *response)
{
	AUTO_BUFFER struct buffer head = { .limit = FETCH_HEAD_MAX };
	AUTO_CLOSE int fd = -1;
	size_t sent = 0, total;

	if (write_head(&head, request) < 0)
		return error_set(-EMSGSIZE, "the headers are over %dK. Send data with -d.",
				 FETCH_HEAD_MAX >> 10);
	total = buffer_length(&head) + (request->body ? buffer_length(request->body) : 0);
	fd = socket_connect(socket_path);
	if (fd < 0)
		return error_set(fd,
				 "cannot reach the proxy at %s: %m. This works only in a sandbox "
				 "with a grant that allows hosts or capabilities.",
				 socket_path);
	while (!response->done) {
		struct pollfd ready = { fd, sent < total ? POLLIN | POLLOUT : POLLIN, 0 };

		if (poll(&ready, 1, -1) < 0 && errno != EINTR)
			return error_set(-errno, "cannot wait for the proxy: %m.");
		if (ready.revents & POLLOUT)
			sent = send_some(fd, &head, request->body, sent);
		if (ready.revents & ~POLLOUT)
			TRY(receive_some(fd, response));
	}
	return 0;
}

static int
hop_head(void *context, const struct http_message *response)
{
	static const unsigned redirects[] = { 301, 302, 303, 307, 308 };
	struct hop *hop = context;

	FOR_EACH(status, redirects)
		if (response->status == *status && http_find(response, "Location"))
			hop->is_redirect = true;
	return hop->is_redirect ? RESPONSE_ENOUGH : hop->final.head(hop->final.context, response);
}

static int
hop_body(void *context, const char *bytes, size_t length)
{
	const struct hop *hop = context;

	return hop->final.body(hop->final.context, bytes, length);
}

static bool
turns_into_get(unsigned status, const char *method)
{
	if (status == 303)
		return !same(method, "HEAD");
	return status < 303 && same(method, "POST");
}

static int
follow(struct fetch_request *request, const struct http_message *response)
{
	const char *location = http_find(response, "Location");
	bool to_get = turns_into_get(response->status, request->method);
	struct http_fields kept = { 0 };
	struct url next;
	int code = url_parse(request->arena, location, &request->url, &next);

	if (code < 0)
		return error_set(code, "cannot follow a redirect from %s: %s",
				 request->url.authority, error_text());
	FOR_EACH_IN(header, request->headers) {
		if (to_get && strncasecmp(header->name, "Content-", strlen("Content-")) == 0)
			continue;
		if (url_same_origin(&request->url, &next) ||
		    is_among(header->name, harmless_headers))
			*ARENA_APPEND(request->arena, kept) = *header;
	}
	request->headers = kept;
	request->url = next;
	if (to_get) {
		request->method = "GET";
		request->body = NULL;
	}
	return 0;
}

const char *
fetch_socket_path(void)
{
	const char *path = getenv("OSABOX_PROXY_SOCKET");

	return path && *path ? path : PLAN_PROXY_SOCKET;
}

int
fetch_perform(const char *socket_path, struct fetch_request *request, struct response_sink sink)
{
	for (int followed = 0; followed <= FETCH_REDIRECTS_MAX; followed++) {
		AUTO_RESPONSE struct response response;
		struct hop hop = { .final = sink };

		response_init(&response, request->method,
			      (struct response_sink){ hop_head, hop_body, &hop });
		TRY(exchange(socket_path, request, &response));
		if (!hop.is_redirect)
			return 0;
		TRY(follow(request, &response.message));
	}
	return error_set(-ELOOP, "gave up after %d redirects. The next was to %.200s.",
			 FETCH_REDIRECTS_MAX, url_text(request->arena, &request->url));
}
