/* Hosts, ports and paths as a policy writes them. Nothing is looked up. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"
#include "plan/plan.h"
#include "policy/target.h"
#include "policy/value.h"

struct endpoint {
	char *host;       /* in lower case; an IPv6 address keeps its brackets */
	unsigned port;    /* 0 if none was given */
	const char *path; /* "" if none was given */
	bool is_address;
};

/* These return NULL, or what is wrong. */

static const char *
read_endpoint(struct arena *arena, const char *text, struct endpoint *endpoint)
{
	char *host = syntax_lower(arena_copy_bytes(arena, text, strcspn(text, "/")));
	char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');
	bool wildcard = starts_with(host, "*.");
	struct target target = { 0 };
	const char *fault;

	*endpoint = (struct endpoint){ .host = host, .path = strchrnul(text, '/') };
	if (strpbrk(text, SYNTAX_BLANKS ",;"))
		return "put commas between hosts.";
	if (starts_with(endpoint->path, "//") && colon && !colon[1])
		return "leave out the scheme, and write example.org or example.org:8443/path.";
	host += wildcard ? strlen("*.") : 0;
	if (strchr(host, '*'))
		return "a wildcard stands only in front of a domain, as in *.example.org.";
	fault = target_read(host, &target);
	if (fault)
		return fault;
	endpoint->is_address = target_is_address(&target);
	if ((wildcard && endpoint->is_address) || *host == '-' || strstr(host, ".-") ||
	    strstr(arena_printf(arena, "%s.", host), "-."))
		return "write a host name such as example.org, in ASCII (xn--...).";
	endpoint->port = target.port;
	target.port = PLAN_HTTPS_PORT; /* which is not written out */
	endpoint->host =
		arena_printf(arena, "%s%s", wildcard ? "*." : "", target_text(&target).text);
	return NULL;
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
	if (endpoint.port == 0 || endpoint.port == PLAN_HTTPS_PORT)
		entry->text = arena_printf(arena, "%s%s", endpoint.host, path);
	else
		entry->text = arena_printf(arena, "%s:%u%s", endpoint.host, endpoint.port, path);
	return 0;
}

/* check.c sees to it that a person approves. */
int
value_allow_or_any(struct arena *arena, struct syntax_entry *entry)
{
	return same(entry->text, PLAN_ANY_HOST) ? 0 : value_allow(arena, entry);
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
value_post(struct arena *arena, struct syntax_entry *entry)
{
	const char *text = entry->text, *path = strchrnul(text, '/');

	if (!syntax_made_of(path, SYNTAX_WORD "/-.~@*") || path[strlen(path) - 1] == '/' ||
	    strstr(path, "//"))
		return value_refuse(text,
				    "write a host and a whole path, such as "
				    "example.org/*/search, in letters, digits and _ - . ~ @ *");
	entry->text = arena_copy_bytes(arena, text, path - text);
	TRY(value_allow(arena, entry));
	entry->text = arena_printf(arena, "%s%s", entry->text, path);
	return 0;
}

int
value_tcp(struct arena *arena, struct syntax_entry *entry)
{
	struct endpoint endpoint;

	if (read_endpoint(arena, entry->text, &endpoint))
		return value_host(arena, entry); /* which says what is wrong */
	if (!endpoint.port)
		return value_refuse(entry->text, "give a port, as in db.example.org:5432.");
	if (*endpoint.host == '*')
		return value_refuse(entry->text, "plain TCP does not say which host it is for, so "
						 "tcp takes no wildcard. Name each host.");
	return value_host(arena, entry);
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
