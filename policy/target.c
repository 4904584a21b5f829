#include "policy/target.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "plan/plan.h"

#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz" DIGITS "-_"
#define LABEL_LENGTH_MAX 63

static bool
read_port(const char *text, uint16_t *port)
{
	unsigned long number = strtoul(text, NULL, 10);

	*port = number;
	return !text[strspn(text, DIGITS)] && number >= 1 && number <= UINT16_MAX;
}

static const char *
check_labels(const char *label)
{
	size_t length;

	for (;; label += length + 1) {
		length = strcspn(label, ".");
		if (length == 0 || length > LABEL_LENGTH_MAX ||
		    strspn(label, LABEL_CHARACTERS) < length)
			return "write a host name such as example.org, in ASCII (xn--...).";
		if (!label[length])
			break;
	}
	/* Resolvers take 127.1 and 0x7f000001 for addresses. */
	if (strspn(label, DIGITS) == length || starts_with(label, "0x"))
		return "write an address as four plain numbers, such as 192.0.2.1.";
	return NULL;
}

const char *
target_read(char *text, struct target *target)
{
	char *colon = strchr(*text == '[' ? strchrnul(text, ']') : text, ':');
	size_t length = colon ? (size_t)(colon - text) : strlen(text);
	bool closed = length > 0 && text[length - 1] == ']';
	struct in6_addr address;

	if (colon && !read_port(colon + 1, &target->port))
		return "a port is a number from 1 to 65535, and an IPv6 address needs brackets.";
	if (*text == '[') {
		text[length - closed] = '\0';
		if (!closed || inet_pton(AF_INET6, text + 1, &address) != 1)
			return "write an IPv6 address in brackets, such as [2001:db8::1].";
		inet_ntop(AF_INET6, &address, target->host, sizeof(target->host));
		return NULL;
	}
	length -= length > 0 && text[length - 1] == '.';
	text[length] = '\0';
	if (length >= sizeof(target->host))
		return "a host name has at most 253 characters.";
	text_copy(target->host, sizeof(target->host), text);
	return inet_pton(AF_INET, text, &address) == 1 ? NULL : check_labels(text);
}

bool
target_is_address(const struct target *target)
{
	return strchr(target->host, ':') ||
	       inet_pton(AF_INET, target->host, &(struct in_addr){ 0 }) == 1;
}

static int
refuse(const char *authority, size_t length, const char *remedy)
{
	AUTO_FREE char *start = must(strndup(authority, MIN(length, 100)));
	AUTO_FREE char *shown = text_escape(start);

	return error_set(-EINVAL, "\"%s%s\" is not a host and port: %s", shown,
			 strlen(start) < length ? "..." : "", remedy);
}

int
target_parse(const char *authority, size_t length, uint16_t default_port, struct target *target)
{
	struct target parsed = { .port = default_port };
	char text[sizeof(parsed.host) + sizeof(".:65535")] = "";
	const char *fault;

	if (length >= sizeof(text) || memchr(authority, '\0', length))
		return refuse(authority, length, "a name has at most 253 characters, and no NUL.");
	for (size_t i = 0; i < length; i++)
		text[i] = (char)tolower((uint8_t)authority[i]);
	fault = target_read(text, &parsed);
	if (fault || parsed.port == 0)
		return refuse(authority, length, fault ?: "give a port.");
	*target = parsed;
	return 0;
}

struct target_text
target_text(const struct target *target)
{
	struct target_text shown;
	int length = snprintf(shown.text, sizeof(shown.text),
			      strchr(target->host, ':') ? "[%s]" : "%s", target->host);

	if (target->port != PLAN_HTTPS_PORT)
		snprintf(shown.text + length, sizeof(shown.text) - length, ":%u", target->port);
	return shown;
}

bool
target_equal(const struct target *a, const struct target *b)
{
	return same(a->host, b->host) && a->port == b->port;
}
