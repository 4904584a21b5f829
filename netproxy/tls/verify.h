/* What mbedTLS leaves unchecked in an origin's certificates: name constraints, and addresses. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "base/macros.h"

/* What was seen of an origin's chain. Start from zeroes. */
struct verify_notes {
	const mbedtls_x509_crt *top; /* of the chain that mbedTLS built; only while it verifies */
	bool self_signed, out_of_order;
	bool outside_constraints; /* or they are malformed */
};

bool verify_is_address(const char *host);

/*
 * Call for each certificate of the chain, from the top down to the origin's own at depth 0.
 * Returns the faults (MBEDTLS_X509_BADCERT_*) to add to those that mbedTLS found.
 */
uint32_t verify_certificate(const mbedtls_x509_crt *certificate, int depth, const char *host,
			    struct verify_notes *notes);
