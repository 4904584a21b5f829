/* Hosts, ports and paths as a policy writes them. Nothing is looked up. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"
#include "policy/value.h"

#define HOST_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63
#define PORT_HTTPS 443

struct endpoint {
	char *host;       /* in lower case; an IPv6 address keeps its brackets */
	unsigned port;    /* 0 if none was given */
	const char *path; /* "" if none was given */
	bool is_address;
};

/* These return NULL, or what is wrong. */

static const char *
check_labels(struct arena *arena, const char *host)
{
	char *rest = arena_copy(arena, starts_with(host, "*.") ? host + 2 : host);
	const char *last = "";

	if (strchr(rest, '*'))
		return "a wildcard stands only in front of a domain, as in *.example.org.";
	if (strlen(rest) > HOST_LENGTH_MAX)
		return "a host name has at most 253 characters.";
	while (rest) {
		last = strsep(&rest, ".");
		if (!syntax_made_of(last, SYNTAX_WORD "-") || strlen(last) > LABEL_LENGTH_MAX ||
		    *last == '-' || last[strlen(last) - 1] == '-')
			return "write a host name such as example.org, in ASCII (xn--...).";
	}
	/* Resolvers take 127.1 and 0x7f000001 for addresses. */
	if (syntax_made_of(last, SYNTAX_DIGITS) || starts_with(last, "0x"))
		return "write an address as four plain numbers, such as 192.0.2.1.";
	return NULL;
}

static const char *
read_host(struct arena *arena, struct endpoint *endpoint)
{
	char *host = endpoint->host, text[INET6_ADDRSTRLEN];
	size_t length = strlen(host);
	struct in6_addr address;

	if (*host == '[') {
		if (host[length - 1] != ']' ||
		    inet_pton(AF_INET6, arena_copy_bytes(arena, host + 1, length - 2), &address) !=
			    1)
			return "write an IPv6 address in brackets, such as [2001:db8::1].";
		endpoint->host = arena_printf(arena, "[%s]",
					      inet_ntop(AF_INET6, &address, text, sizeof(text)));
		endpoint->is_address = true;
		return NULL;
	}
	if (length > 0 && host[length - 1] == '.')
		host[length - 1] = '\0';
	endpoint->is_address = inet_pton(AF_INET, host, &address) == 1;
	return endpoint->is_address ? NULL : check_labels(arena, host);
}

static const char *
read_endpoint(struct arena *arena, const char *text, struct endpoint *endpoint)
{
	char *host = syntax_lower(arena_copy_bytes(arena, text, strcspn(text, "/")));
	char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');

	*endpoint = (struct endpoint){ .host = host, .path = strchrnul(text, '/') };
	if (strpbrk(text, SYNTAX_BLANKS ",;"))
		return "put commas between hosts.";
	if (starts_with(endpoint->path, "//") && colon && !colon[1])
		return "leave out the scheme, and write example.org or example.org:8443/path.";
	if (colon) {
		unsigned long port = strtoul(colon + 1, NULL, 10);

		if (!syntax_made_of(colon + 1, SYNTAX_DIGITS) || port < 1 || port > UINT16_MAX)
			return "a port is a number from 1 to 65535, "
			       "and an IPv6 address needs brackets.";
		endpoint->port = port;
		*colon = '\0';
	}
	return read_host(arena, endpoint);
}

/* A path that servers read in different ways cannot be a boundary. */
static const char *
check_segments(struct arena *arena, const char *path)
{
	const char *closed = syntax_lower(arena_printf(arena, "%s/", path));

	if (strpbrk(path, "*?#"))
		return "write whole segments of a path, with no * ? or #. "
		       "All below them is allowed.";
	if (strstr(path, "//") || strstr(closed, "/./") || strstr(closed, "/../") ||
	    strchr(path, '\\'))
		return "write the path without empty, \".\" or \"..\" segments, and without \\.";
	for (const char *at = closed; (at = strchr(at, '%')); at++)
		if (!isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2]) || at[1] < '2' ||
		    starts_with(at, "%2e") || starts_with(at, "%2f") || starts_with(at, "%5c"))
			return "a % needs two hex digits, and may not stand for . / \\ or a "
			       "control character.";
	return NULL;
}

/* As a client sends it, without a final slash. */
static char *
encode_path(struct arena *arena, const char *path)
{
	char *encoded = arena_alloc(arena, 3 * strlen(path) + 1), *end = encoded;

	for (; *path && !same(path, "/"); path++) {
		if (strchr(SYNTAX_WORD "/-.~!$&'()+=:@%", *path))
			*end++ = *path;
		else
			end += snprintf(end, 4, "%%%02X", (uint8_t)*path);
	}
	return encoded;
}

int
value_allow(struct arena *arena, struct syntax_entry *entry)
{
	struct endpoint endpoint;
	const char *fault = read_endpoint(arena, entry->text, &endpoint), *path = endpoint.path;

	if (!fault && *path) {
		fault = check_segments(arena, path);
		path = encode_path(arena, path);
	}
	if (fault)
		return value_refuse(entry->text, fault);
	if (endpoint.port == 0 || endpoint.port == PORT_HTTPS)
		entry->text = arena_printf(arena, "%s%s", endpoint.host, path);
	else
		entry->text = arena_printf(arena, "%s:%u%s", endpoint.host, endpoint.port, path);
	return 0;
}

int
value_host(struct arena *arena, struct syntax_entry *entry)
{
	TRY(value_allow(arena, entry));
	if (strchr(entry->text, '/'))
		return value_refuse(entry->text,
				    "this key takes hosts without paths. Only allow takes a path.");
	return 0;
}

int
value_resolve(struct arena *arena, struct syntax_entry *entry)
{
	char *address = arena_copy(arena, entry->text);
	const char *host = strsep(&address, "=");
	struct endpoint from, to;

	if (!address || read_endpoint(arena, host, &from) || read_endpoint(arena, address, &to) ||
	    from.port || *from.path || from.is_address || !to.is_address || !to.port || *to.path)
		return value_refuse(
			entry->text,
			"write host=ADDRESS:PORT, such as wiki.example=192.0.2.1:8443.");
	entry->text = arena_printf(arena, "%s=%s:%u", from.host, to.host, to.port);
	return 0;
}

int
value_upstream(struct arena *arena, struct syntax_entry *entry)
{
	const char *text = entry->text;
	struct endpoint endpoint;

	/* The value is not quoted back: it may hold a password. */
	if (strchr(text, '@'))
		return error_set(-EINVAL, "a policy holds no password. Write http://host:port.");
	if (strncasecmp(text, "http://", strlen("http://")) == 0)
		text += strlen("http://");
	if (read_endpoint(arena, text, &endpoint) || !endpoint.port || *endpoint.host == '*' ||
	    strlen(endpoint.path) > 1)
		return value_refuse(entry->text, "write http://host:port.");
	entry->text = arena_printf(arena, "http://%s:%u", endpoint.host, endpoint.port);
	return 0;
}
