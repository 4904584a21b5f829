#include <mbedtls/net_sockets.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/error.h"
#include "netproxy/tls/context.h"

/* For a client that names no host. It cannot trust this, but may still want to hear why. */
#define NO_HOST "unnamed.invalid"

static int
send_bytes(void *session, const unsigned char *bytes, size_t length)
{
	struct tls *tls = session;
	ssize_t sent;

	do
		sent = send(tls->fd, bytes, length, MSG_NOSIGNAL);
	while (sent < 0 && errno == EINTR);
	if (sent >= 0)
		return sent;
	if (errno == EAGAIN)
		return MBEDTLS_ERR_SSL_WANT_WRITE;
	tls->socket_error = -errno;
	return MBEDTLS_ERR_NET_SEND_FAILED;
}

static int
take_ahead(struct tls *tls, unsigned char *bytes, size_t size)
{
	size = MIN(size, tls->ahead_length);
	memcpy(bytes, tls->ahead, size);
	tls->ahead_length -= size;
	memmove(tls->ahead, tls->ahead + size, tls->ahead_length);
	return size;
}

/*
 * mbedTLS asks for a record's header and then for its body. Taking the next header along with a
 * body halves the calls. The next body stays in the socket, so poll() still tells of it.
 */
static int
receive_bytes(void *session, unsigned char *bytes, size_t size)
{
	struct tls *tls = session;
	struct iovec parts[] = { { bytes, size }, { tls->ahead, sizeof(tls->ahead) } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = size > TLS_HEADER_SIZE ? 2 : 1 };
	ssize_t got;

	if (tls->ahead_length > 0)
		return take_ahead(tls, bytes, size);
	do
		got = recvmsg(tls->fd, &message, 0);
	while (got < 0 && errno == EINTR);
	if (got >= 0) {
		tls->ahead_length = (size_t)got > size ? got - size : 0;
		return got - tls->ahead_length;
	}
	if (errno == EAGAIN)
		return MBEDTLS_ERR_SSL_WANT_READ;
	tls->socket_error = -errno;
	return MBEDTLS_ERR_NET_RECV_FAILED;
}

static struct tls *
new_session(struct tls_context *context, int fd)
{
	struct tls *tls = must(calloc(1, sizeof(*tls)));

	tls->context = context;
	tls->fd = fd;
	mbedtls_x509_crt_init(&tls->leaf);
	mbedtls_ssl_init(&tls->ssl);
	mbedtls_ssl_set_bio(&tls->ssl, tls, send_bytes, receive_bytes, NULL);
	return tls;
}

static int
hand_over(struct tls *tls, int code, struct tls **result)
{
	if (code < 0) {
		tls_close(tls, false);
		return code;
	}
	*result = tls;
	return 0;
}

/* An SNI refills `leaf` in place: 2.28 cannot take back a certificate once it is set. */
static int
start_server(struct tls *tls, const char *host)
{
	struct tls_context *context = tls->context;

	if (!host || !context_set_host(tls, host, strlen(host)))
		context_set_host(tls, NO_HOST, strlen(NO_HOST));
	TRY(library_check(mbedtls_ssl_setup(&tls->ssl, &context->server), "cannot start TLS"));
	TRY(context_load_leaf(tls));
	return library_check(mbedtls_ssl_set_hs_own_cert(&tls->ssl, &tls->leaf, &context->leaf_key),
			     "cannot start TLS");
}

int
tls_accept(struct tls_context *context, int fd, const char *host, struct tls **result)
{
	struct tls *tls = new_session(context, fd);

	return hand_over(tls, start_server(tls, host), result);
}

static int
start_client(struct tls *tls, const char *host, const char *ca_file)
{
	struct tls_trust *trust;
	const char *name;

	if (!context_set_host(tls, host, strlen(host)))
		return error_set(-EINVAL, "cannot start TLS: the host's name is not valid");
	TRY(context_find_trust(tls->context, ca_file, &trust));
	tls->trust = trust;
	TRY(library_check(mbedtls_ssl_setup(&tls->ssl, &trust->config), "cannot start TLS"));
	/* An address is no SNI, and verify_certificate() matches it in mbedTLS's place. */
	name = verify_is_address(tls->host) ? NULL : tls->host;
	TRY(library_check(mbedtls_ssl_set_hostname(&tls->ssl, name), "cannot start TLS"));
	context_recall_visit(tls);
	return 0;
}

int
tls_connect(struct tls_context *context, int fd, const char *host, const char *ca_file,
	    struct tls **result)
{
	struct tls *tls = new_session(context, fd);

	return hand_over(tls, start_client(tls, host, ca_file), result);
}

#define USE_TUNNEL "A human can list it under `tunnel` in its grant, to pass its TLS through."
#define USE_CA_FILE "If that is expected, a human can name it in the grant's `ca_file`."

static const struct {
	uint32_t flags;
	const char *words;
} certificate_faults[] = {
	{ MBEDTLS_X509_BADCERT_EXPIRED, "has expired." },
	{ MBEDTLS_X509_BADCERT_FUTURE, "is not valid yet. Check this machine's clock." },
	{ MBEDTLS_X509_BADCERT_NOT_TRUSTED, "is from an unknown authority. " USE_CA_FILE },
	{ MBEDTLS_X509_BADCERT_CN_MISMATCH, "is wrongly named: it is for another name." },
	{ MBEDTLS_X509_BADCERT_BAD_MD | MBEDTLS_X509_BADCERT_BAD_PK | MBEDTLS_X509_BADCERT_BAD_KEY,
	  "uses a key or a signature that is too weak." },
};

static const char *
fault_words(const struct tls *tls, uint32_t flags)
{
	bool untrusted = flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED;

	if (untrusted && tls->chain.self_signed)
		return "is self-signed. " USE_CA_FILE;
	if (untrusted && tls->chain.out_of_order)
		return "comes with its intermediates out of order, which mbedTLS cannot "
		       "follow. " USE_TUNNEL;
	if (untrusted && tls->trust->path && tls->trust->unreadable > 0)
		return "is from an unknown authority, or from one in `ca_file` that mbedTLS cannot "
		       "read, such as one with " TLS_UNREADABLE ". " USE_TUNNEL;
	if (!untrusted && tls->chain.outside_constraints)
		return "is from an authority whose name constraints do not permit this host. It "
		       "needs a certificate from another.";
	if (flags == MBEDTLS_X509_BADCERT_CN_MISMATCH && verify_is_address(tls->host))
		return "is wrongly named: this is not among its IP addresses. Use the host's name.";
	FOR_EACH(fault, certificate_faults)
		if (flags & fault->flags)
			return fault->words;
	return "is not meant for a TLS server.";
}

static int
alert_from_origin(const struct tls *tls, int alert)
{
	if (alert == MBEDTLS_SSL_ALERT_MSG_PROTOCOL_VERSION && !library_has_tls13())
		return error_set(-EPROTONOSUPPORT,
				 "%s does not speak TLS 1.2. It probably needs TLS 1.3, which this "
				 "build's mbedTLS lacks. " USE_TUNNEL,
				 tls->host);
	return error_set(-EPROTO,
			 "%s refused the TLS handshake (alert %d). It may need a client's "
			 "certificate, or a version or cipher that the proxy lacks. " USE_TUNNEL,
			 tls->host, alert);
}

static int
alert_from_client(const struct tls *tls, int alert)
{
	if (alert != MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA && alert != MBEDTLS_SSL_ALERT_MSG_BAD_CERT &&
	    alert != MBEDTLS_SSL_ALERT_MSG_CERT_UNKNOWN)
		return error_set(-EPROTO, "the client refused the TLS handshake (alert %d)", alert);
	return error_set(
		-EKEYREJECTED,
		"the client does not trust the proxy's certificate for %s. Point it at the "
		"file in $SSL_CERT_FILE.",
		tls->host);
}

static const char *
peer(const struct tls *tls)
{
	return tls->trust ? tls->host : "the client";
}

static bool
is_cut_off(const struct tls *tls, int code)
{
	return code == 0 || code == MBEDTLS_ERR_SSL_CONN_EOF || tls->socket_error < 0;
}

static int
other_failure(const struct tls *tls, int code)
{
	char what[TLS_NAME_SIZE + 32];

	snprintf(what, sizeof(what), "TLS with %s failed", peer(tls));
	return library_check(code, what);
}

static int
failure_of_handshake(struct tls *tls, int code)
{
	uint32_t flags = mbedtls_ssl_get_verify_result(&tls->ssl);

	if (tls->saw_certificate && flags != 0 && flags != UINT32_MAX)
		return error_set(-EKEYREJECTED, "the certificate of %s %s", tls->host,
				 fault_words(tls, flags));
	if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
		return (tls->trust ? alert_from_origin
				   : alert_from_client)(tls, library_alert(&tls->ssl));
	if (library_is_old_peer(code))
		return error_set(-EPROTONOSUPPORT, "%s does not speak TLS 1.2%s. %s", peer(tls),
				 library_has_tls13() ? " or 1.3" : "",
				 tls->trust ? USE_TUNNEL : "Let it use that.");
	if (is_cut_off(tls, code) || code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
		return error_set(-ECONNRESET, "%s closed the connection during the TLS handshake",
				 peer(tls));
	if (code == MBEDTLS_ERR_SSL_INVALID_RECORD)
		return error_set(-EPROTO, "%s sent something that is not TLS", peer(tls));
	if (tls->trust && library_is_at_certificate(&tls->ssl))
		return error_set(
			-EKEYREJECTED,
			"mbedTLS cannot judge the certificates of %s (error -%#x). One may "
			"have " TLS_UNREADABLE ", or there may be too many. " USE_TUNNEL,
			tls->host, -code);
	return other_failure(tls, code);
}

static int
failure_of_transfer(const struct tls *tls, int code)
{
	if (is_cut_off(tls, code))
		return error_set(tls->socket_error == -EPIPE ? -EPIPE : -ECONNRESET,
				 "%s closed the connection without notice", peer(tls));
	return other_failure(tls, code);
}

static int
wanted(int code)
{
	if (code == MBEDTLS_ERR_SSL_WANT_READ)
		return TLS_WANT_READ;
	return code == MBEDTLS_ERR_SSL_WANT_WRITE ? TLS_WANT_WRITE : 0;
}

int
tls_handshake(struct tls *tls)
{
	int code;

	if (tls->established)
		return 0;
	tls->context->shaking = tls;
	code = mbedtls_ssl_handshake(&tls->ssl);
	tls->context->shaking = NULL;
	TRY(wanted(code));
	if (code != 0) {
		context_forget_visit(tls);
		return failure_of_handshake(tls, code);
	}
	tls->established = true;
	mbedtls_x509_crt_free(&tls->leaf);
	if (tls->trust)
		context_remember_visit(tls);
	return 0;
}

ssize_t
tls_read(struct tls *tls, void *bytes, size_t size)
{
	int code;

	TRY(tls_handshake(tls));
	if (size == 0)
		return 0;
	code = library_read(&tls->ssl, bytes, size);
	if (code > 0)
		return code;
	TRY(wanted(code));
	return code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY ? 0 : failure_of_transfer(tls, code);
}

ssize_t
tls_write(struct tls *tls, const void *bytes, size_t length)
{
	int code;

	TRY(tls_handshake(tls));
	/* On a second offer mbedTLS finishes the old record, yet reports the new length as sent. */
	if (tls->unsent > length)
		return error_set(-EINVAL, "fewer bytes were offered to TLS than before");
	if (tls->unsent > 0)
		length = tls->unsent;
	else if (length == 0)
		return 0;
	/* A read that sends an alert may have finished that record already. */
	if (tls->unsent > 0 && !library_is_sending(&tls->ssl))
		code = MIN(length, (size_t)mbedtls_ssl_get_max_out_record_payload(&tls->ssl));
	else
		code = mbedtls_ssl_write(&tls->ssl, bytes, length);
	tls->unsent =
		code == MBEDTLS_ERR_SSL_WANT_WRITE ? MIN(length, MBEDTLS_SSL_OUT_CONTENT_LEN) : 0;
	TRY(wanted(code));
	return code > 0 ? code : failure_of_transfer(tls, code);
}

int
tls_write_empty(struct tls *tls)
{
	return mbedtls_ssl_write(&tls->ssl, (const unsigned char *)"", 0) == 0 ? 0 : -EPIPE;
}

void
tls_close(struct tls *tls, bool orderly)
{
	if (!tls)
		return;
	if (orderly && tls->established && tls->unsent == 0)
		mbedtls_ssl_close_notify(&tls->ssl);
	mbedtls_ssl_free(&tls->ssl);
	mbedtls_x509_crt_free(&tls->leaf);
	free(tls);
}
