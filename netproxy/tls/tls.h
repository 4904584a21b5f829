/* TLS towards the sandbox and towards origins. Only this folder knows mbedTLS and its versions. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "netproxy/tls/files.h"

/* What a call on a non-blocking socket gives when it must be made again once that is ready. */
#define TLS_WANT_READ (-ENODATA)
#define TLS_WANT_WRITE (-ENOBUFS)

/*
 * Makes the authority that sandboxes trust, below the state directory `state`, unless a good one
 * is there. Its certificate is then at AUTHORITY_CERTIFICATE.
 */
int tls_make_authority(int state);

/* Whether the proxy could use the authority, or the roots in `ca_file` (NULL: the system's). */
int tls_check_authority(int state);
int tls_check_roots(const char *ca_file);

struct tls_context;
struct tls;

/* Loads the authority. Later calls read only the system's roots and `ca_file`s, once each. */
int tls_context_create(int state, struct tls_context **created);
void tls_context_free(struct tls_context *context); /* after its sessions are closed */

/*
 * Ends a sandbox's TLS on `fd`, with a certificate for the name in its SNI or, without one, for
 * `host` (which may be NULL). Only HTTP/1 is agreed on. `fd` stays the caller's.
 */
int tls_accept(struct tls_context *context, int fd, const char *host, struct tls **result);

/* Starts TLS to an origin, which must prove to be `host` by `ca_file` (NULL: the system's). */
int tls_connect(struct tls_context *context, int fd, const char *host, const char *ca_file,
		struct tls **result);

/*
 * 0 once it is done. A failure's message says which it is: an expired, self-signed or wrongly
 * named certificate, an origin that needs a newer TLS, a client that does not trust us, ...
 */
int tls_handshake(struct tls *tls);

/*
 * Like read() and write(). Read until TLS_WANT_READ before waiting for the socket. 0 is an orderly
 * end, and -ECONNRESET one without notice. After TLS_WANT_WRITE, offer the same bytes again.
 */
ssize_t tls_read(struct tls *tls, void *bytes, size_t size);
ssize_t tls_write(struct tls *tls, const void *bytes, size_t length);

/*
 * Sends a record with no data, which a peer that has closed answers with a reset. Call it only
 * with nothing unsent, and close after a failure.
 */
int tls_write_empty(struct tls *tls);

/* `orderly` tells the peer that nothing was cut off. Takes NULL. */
void tls_close(struct tls *tls, bool orderly);

struct tls_hello {
	char name[256];  /* the SNI, or "" */
	bool only_http2; /* its ALPN offers h2 and not http/1.1, as gRPC's does */
};

/* Reads the first bytes of a connection. -EAGAIN: more are needed. -EBADMSG: they are not TLS. */
int tls_read_hello(const void *bytes, size_t length, struct tls_hello *hello);
