/* Says why TLS failed, in words that a user can act on. */
#include <stdio.h>

#include "base/error.h"
#include "netproxy/tls/context.h"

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

int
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

int
failure_of_transfer(const struct tls *tls, int code)
{
	if (is_cut_off(tls, code))
		return error_set(tls->socket_error == -EPIPE ? -EPIPE : -ECONNRESET,
				 "%s closed the connection without notice", peer(tls));
	return other_failure(tls, code);
}
