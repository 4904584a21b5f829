/* The reader of a ClientHello. An input is a connection's first bytes. Prints how many had a name.
 */
#include <stdio.h>

#include "base/error.h"
#include "netproxy/tls/tls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static unsigned long named;

__attribute__((destructor)) static void
report(void)
{
	printf("%lu\n", named);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tls_hello whole = { 0 }, early = { 0 };
	int verdict = tls_read_hello(data, size, &whole);
	int early_verdict = tls_read_hello(data, size / 2, &early);

	if (verdict != 0 && verdict != -EAGAIN && verdict != -EBADMSG)
		abort();
	/* How the bytes happen to arrive never changes the answer. */
	if (early_verdict != -EAGAIN &&
	    (early_verdict != verdict || !same(early.name, whole.name) ||
	     early.only_http2 != whole.only_http2))
		abort();
	if (verdict != 0 && whole.name[0])
		abort();
	named += strlen(whole.name) > 0;
	return 0;
}
