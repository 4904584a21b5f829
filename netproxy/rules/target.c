/* The host and port that a client names. Only one spelling of each comes out. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "netproxy/rules/rules.h"

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-_"
#define LABEL_LENGTH_MAX 63
#define PORT_HTTPS 443

static bool
read_port(const char *text, uint16_t *port)
{
	unsigned long number = strtoul(text, NULL, 10);

	*port = number;
	return !text[strspn(text, DIGITS)] && number >= 1 && number <= UINT16_MAX;
}

static bool
is_name(const char *label)
{
	size_t length;

	for (;; label += length + 1) {
		length = strspn(label, LABEL_CHARACTERS);
		if (length == 0 || length > LABEL_LENGTH_MAX)
			return false;
		if (label[length] != '.')
			break;
	}
	/* Resolvers take 127.1 and 0x7f000001 for addresses. */
	return !label[length] && strspn(label, DIGITS) < length && !starts_with(label, "0x");
}

static bool
read_host(char *text, struct target *target)
{
	size_t length = strlen(text);
	struct in6_addr address;

	if (*text == '[' && text[length - 1] == ']') {
		text[length - 1] = '\0';
		return inet_pton(AF_INET6, text + 1, &address) == 1 &&
		       inet_ntop(AF_INET6, &address, target->host, sizeof(target->host));
	}
	if (length > 0 && text[length - 1] == '.')
		text[--length] = '\0';
	text_copy(target->host, sizeof(target->host), text);
	return length < sizeof(target->host) &&
	       (is_name(text) || inet_pton(AF_INET, text, &address) == 1);
}

static int
refuse(const char *authority, size_t length, const char *remedy)
{
	AUTO_FREE char *start = must(strndup(authority, MIN(length, 100)));
	AUTO_FREE char *shown = text_escape(start);

	return error_set(-EINVAL, "\"%s%s\" is not a host and port. %s", shown,
			 strlen(start) < length ? "..." : "", remedy);
}

int
target_parse(const char *authority, size_t length, uint16_t default_port, struct target *target)
{
	struct target parsed = { .port = default_port };
	char text[sizeof(parsed.host) + sizeof(".:65535")] = "", *colon;

	if (length >= sizeof(text) || memchr(authority, '\0', length))
		return refuse(authority, length, "A name has at most 253 characters, and no NUL.");
	for (size_t i = 0; i < length; i++)
		text[i] = (char)tolower((uint8_t)authority[i]);
	colon = strchr(*text == '[' ? strchrnul(text, ']') : text, ':');
	if (colon)
		*colon = '\0';
	if (colon ? !read_port(colon + 1, &parsed.port) : default_port == 0)
		return refuse(authority, length, "A port is a number from 1 to 65535.");
	if (!read_host(text, &parsed))
		return refuse(authority, length,
			      "Write a name such as example.org, in ASCII (xn--...).");
	*target = parsed;
	return 0;
}

struct target_text
target_text(const struct target *target)
{
	struct target_text shown;
	int length = snprintf(shown.text, sizeof(shown.text),
			      strchr(target->host, ':') ? "[%s]" : "%s", target->host);

	if (target->port != PORT_HTTPS)
		snprintf(shown.text + length, sizeof(shown.text) - length, ":%u", target->port);
	return shown;
}

bool
target_equal(const struct target *a, const struct target *b)
{
	return same(a->host, b->host) && a->port == b->port;
}
