/* Writes the two kinds of certificate that Osabox signs. */
#pragma once

#include <time.h>

#include "netproxy/tls/library.h"

#define CERTIFICATE_DAY ((time_t)24 * 60 * 60)

struct certificate {
	unsigned char der[1024];
	size_t length;
};

struct certificate_request {
	mbedtls_pk_context *authority;
	mbedtls_pk_context *key;
	const char *host; /* a name or an address; NULL for the authority's own certificate */
	time_t until;
};

int certificate_issue(const struct certificate_request *request, struct certificate *certificate);
