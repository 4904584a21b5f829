/* The authority's files below the state directory. */
#pragma once

#define AUTHORITY_CERTIFICATE "authority/certificate.pem"
#define AUTHORITY_KEY "authority/key.pem"

/*
 * An empty file, dated when tls_make_authority() last found the authority good. That holds for so
 * many seconds, unless the key or the certificate changes.
 */
#define AUTHORITY_CHECKED "authority/checked"
#define AUTHORITY_CHECK_HOLDS_S (30 * 86400L)
