/* As much of RFC 1035 as a resolver needs that asks nobody: one question, and one address. */
#pragma once

#include <netinet/in.h>

#include "base/macros.h"

#define DNS_MESSAGE_MAX 512
#define DNS_TYPE_A 1

enum dns_code {
	DNS_NO_ERROR,
	DNS_MALFORMED,
	DNS_FAILURE,
	DNS_NO_SUCH_NAME,
};

struct dns_query {
	/* In lower case, with no final dot. A byte that no host name has is "?". */
	char name[254];
	uint16_t type;
	size_t length; /* of the header and the question, which the answer repeats */
};

/* Whether it is a query with one question. What follows the question is not read. */
bool dns_read_query(const uint8_t *message, size_t size, struct dns_query *query);

/*
 * Turns the message that was read, well or not, into its answer, and returns the length.
 * An `address`, which may be NULL, is its last four bytes.
 */
size_t dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_query *query,
			enum dns_code code, const struct in_addr *address);
