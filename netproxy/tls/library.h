/* All that differs between mbedTLS 2.28, 3.6 and 4, and all that reads their private fields. */
#pragma once

#include <mbedtls/pk.h>
#include <mbedtls/ssl.h>
#include <mbedtls/ssl_ticket.h>

#include "base/macros.h"

#define LIBRARY_SHA256_SIZE 32

int library_start(void);
bool library_has_tls13(void);

/* Records "WHAT: mbedTLS's words for `code`", and returns -EPROTO. Passes a success through. */
int library_check(int code, const char *what);

/* The kernel's generator, in the shape that mbedTLS calls. */
int library_random(void *unused, unsigned char *bytes, size_t length);

/* These three return mbedTLS's codes. Keys are on P-256. */
int library_make_key(mbedtls_pk_context *key);
int library_parse_key(mbedtls_pk_context *key, const char *pem);
int library_sign(mbedtls_pk_context *key, const unsigned char hash[LIBRARY_SHA256_SIZE],
		 unsigned char signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE], size_t *length);

/* Makes the key of a server's session tickets, which last `seconds`. Returns mbedTLS's code. */
int library_start_tickets(mbedtls_ssl_ticket_context *tickets, uint32_t seconds);

/* mbedtls_ssl_read(), but it reads on past a session ticket of TLS 1.3. */
int library_read(mbedtls_ssl_context *ssl, void *bytes, size_t size);

/* Sets the generator, the oldest version of TLS, and the curves with the fastest first. */
void library_configure(mbedtls_ssl_config *config);

/* Whether `code` says that the peer's version of TLS is too old. */
bool library_is_old_peer(int code);

/* After MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE: which alert the peer sent. */
int library_alert(const mbedtls_ssl_context *ssl);

/* Whether the handshake stands at the server's certificates. */
bool library_is_at_certificate(const mbedtls_ssl_context *ssl);

/* Whether part of a record still waits for the socket. */
bool library_is_sending(const mbedtls_ssl_context *ssl);
