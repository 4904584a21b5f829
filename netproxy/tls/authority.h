/*
 * The authority on disk, below the state directory:
 *
 *   authority/key.pem          mode 0600: a line with the layout's version, then a P-256 key
 *   authority/certificate.pem  its certificate
 *   authority/checked          its date says when both were last found good
 *
 * Renewal keeps the key and the name. So it replaces one file, and a sandbox that holds the old
 * certificate goes on trusting the proxy.
 */
#pragma once

#include "netproxy/tls/library.h"

/* Reads the key into an initialised context, and checks that the certificate is its own. */
int authority_load(int state, mbedtls_pk_context *key);
