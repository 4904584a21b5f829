#include <malloc.h>
#include <mbedtls/net_sockets.h>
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

/* A session has 33 KB of buffers. Only the last few to be used keep those pages. */
static void
keep_warm(struct tls *tls)
{
	struct tls_context *context = tls->context;
	struct tls *oldest;

	if (tls->warm)
		return;
	tls->warm = &context->warm[context->warm_count++ % TLS_WARM_MAX];
	oldest = *tls->warm;
	*tls->warm = tls;
	if (oldest) {
		oldest->warm = NULL;
		library_release_buffers(&oldest->ssl);
	}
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
	library_release_buffers(&tls->ssl); /* calloc() touches memory that it uses again */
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
	keep_warm(tls);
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
	if (code > 0) {
		keep_warm(tls);
		return code;
	}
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
	keep_warm(tls);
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
	keep_warm(tls);
	return mbedtls_ssl_write(&tls->ssl, (const unsigned char *)"", 0) == 0 ? 0 : -EPIPE;
}

void
tls_close(struct tls *tls, bool orderly)
{
	if (!tls)
		return;
	if (orderly && tls->established && tls->unsent == 0)
		mbedtls_ssl_close_notify(&tls->ssl);
	if (tls->warm)
		*tls->warm = NULL;
	mbedtls_ssl_free(&tls->ssl);
	mbedtls_x509_crt_free(&tls->leaf);
	/* mbedTLS wipes the buffers, which brings all their pages back. */
	if (++tls->context->closed_count % TLS_WARM_MAX == 0)
		malloc_trim(0);
	free(tls);
}
