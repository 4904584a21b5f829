/* A host and a port, as a policy or a client names them. Only one spelling of each comes out. */
#pragma once

#include "base/error.h"

struct target {
	/* A name, or an address in its usual spelling. An IPv6 address has no brackets here. */
	char host[254]; /* in lower case, with no final dot: the string to match and to resolve */
	uint16_t port;
};

/* Reads "host" or "host:port", from a CONNECT, a Host header, a URL or an SNI. With a message. */
int target_parse(const char *authority, size_t length, uint16_t default_port,
		 struct target *target);

bool target_equal(const struct target *a, const struct target *b);

/* As a URL or a policy writes it: an IPv6 address in brackets, and no port if it is 443. */
struct target_text {
	char text[264];
};
struct target_text target_text(const struct target *target);

/* Reads "host[:port]" in lower case, and changes `text`. Returns NULL, or what is wrong. */
const char *target_read(char *text, struct target *target);

bool target_is_address(const struct target *target);
