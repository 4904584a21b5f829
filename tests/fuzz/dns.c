/* Input: a datagram for the resolver. Prints how many were queries. */
#include "netproxy/rules/dns.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned queries;

__attribute__((destructor)) static void
report(void)
{
	printf("%u\n", queries);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t message[DNS_MESSAGE_MAX] = { 0 };
	struct dns_query query;
	bool valid = dns_read_query(data, size, &query);
	size_t length;

	memcpy(message, data, MIN(size, sizeof(message)));
	length = dns_write_answer(message, &query, valid ? DNS_NO_ERROR : DNS_MALFORMED,
				  valid ? &(struct in_addr){ 1 } : NULL);
	assert(length <= sizeof(message));
	assert(!dns_read_query(message, length, &(struct dns_query){ 0 })); /* it cannot loop */
	if (!valid)
		return 0;
	assert(query.length <= size && memcmp(message + 12, data + 12, query.length - 12) == 0);
	assert(!query.name[strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.?")]);
	assert(query.name[0] != '.' && !strstr(query.name, ".."));
	queries++;
	return 0;
}
