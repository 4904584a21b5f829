#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include "netproxy/tls/library.h"

#include <mbedtls/error.h>
#include <mbedtls/version.h>
#include <psa/crypto.h>
#include <sys/random.h>

#include "base/error.h"

/* Keys and tickets. From version 4 on, mbedTLS keeps keys in PSA and has its own generator. */
#if MBEDTLS_VERSION_MAJOR >= 4

int
library_make_key(mbedtls_pk_context *key)
{
	psa_key_attributes_t attributes = PSA_KEY_ATTRIBUTES_INIT;
	mbedtls_svc_key_id_t made;
	int code;

	psa_set_key_type(&attributes, PSA_KEY_TYPE_ECC_KEY_PAIR(PSA_ECC_FAMILY_SECP_R1));
	psa_set_key_bits(&attributes, 256);
	psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_EXPORT);
	TRY(psa_generate_key(&attributes, &made));
	code = mbedtls_pk_copy_from_psa(made, key);
	psa_destroy_key(made);
	return code;
}

int
library_parse_key(mbedtls_pk_context *key, const char *pem)
{
	return mbedtls_pk_parse_key(key, (const unsigned char *)pem, strlen(pem) + 1, NULL, 0);
}

int
library_sign(mbedtls_pk_context *key, const unsigned char hash[LIBRARY_SHA256_SIZE],
	     unsigned char signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE], size_t *length)
{
	return mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, LIBRARY_SHA256_SIZE, signature,
			       MBEDTLS_PK_SIGNATURE_MAX_SIZE, length);
}

int
library_start_tickets(mbedtls_ssl_ticket_context *tickets, uint32_t seconds)
{
	return mbedtls_ssl_ticket_setup(tickets, PSA_ALG_GCM, PSA_KEY_TYPE_AES, 256, seconds);
}

#else

int
library_make_key(mbedtls_pk_context *key)
{
	TRY(mbedtls_pk_setup(key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)));
	return mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), library_random,
				   NULL);
}

int
library_parse_key(mbedtls_pk_context *key, const char *pem)
{
#if MBEDTLS_VERSION_MAJOR == 3
	return mbedtls_pk_parse_key(key, (const unsigned char *)pem, strlen(pem) + 1, NULL, 0,
				    library_random, NULL);
#else
	return mbedtls_pk_parse_key(key, (const unsigned char *)pem, strlen(pem) + 1, NULL, 0);
#endif
}

int
library_sign(mbedtls_pk_context *key, const unsigned char hash[LIBRARY_SHA256_SIZE],
	     unsigned char signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE], size_t *length)
{
#if MBEDTLS_VERSION_MAJOR == 3
	return mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, LIBRARY_SHA256_SIZE, signature,
			       MBEDTLS_PK_SIGNATURE_MAX_SIZE, length, library_random, NULL);
#else
	return mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, LIBRARY_SHA256_SIZE, signature, length,
			       library_random, NULL);
#endif
}

int
library_start_tickets(mbedtls_ssl_ticket_context *tickets, uint32_t seconds)
{
	return mbedtls_ssl_ticket_setup(tickets, library_random, NULL, MBEDTLS_CIPHER_AES_256_GCM,
					seconds);
}

#endif

/* The protocol. Version 3 brought TLS 1.3, which needs PSA. */
#if MBEDTLS_VERSION_MAJOR >= 3

int
library_start(void)
{
	psa_status_t status = psa_crypto_init();

	return status == PSA_SUCCESS ? 0 : error_set(-EIO, "mbedTLS cannot start (%d)", status);
}

/* At a ticket mbedTLS stops twice, and the first time asks for input that it does not need. */
int
library_read(mbedtls_ssl_context *ssl, void *bytes, size_t size)
{
	int code;

	do
		code = mbedtls_ssl_read(ssl, bytes, size);
	while (code == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET ||
	       (code == MBEDTLS_ERR_SSL_WANT_READ && mbedtls_ssl_check_pending(ssl)));
	return code;
}

void
library_configure(mbedtls_ssl_config *config)
{
	static const uint16_t groups[] = {
		MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1, MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
		MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1, MBEDTLS_SSL_IANA_TLS_GROUP_SECP521R1,
		MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
	};

#if MBEDTLS_VERSION_MAJOR == 3
	mbedtls_ssl_conf_rng(config, library_random, NULL);
#endif
	mbedtls_ssl_conf_min_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
	mbedtls_ssl_conf_groups(config, groups);
}

bool
library_is_old_peer(int code)
{
	return code == MBEDTLS_ERR_SSL_BAD_PROTOCOL_VERSION;
}

#else

int
library_start(void)
{
	return 0;
}

int
library_read(mbedtls_ssl_context *ssl, void *bytes, size_t size)
{
	return mbedtls_ssl_read(ssl, bytes, size);
}

void
library_configure(mbedtls_ssl_config *config)
{
	static const mbedtls_ecp_group_id curves[] = {
		MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_SECP384R1,
		MBEDTLS_ECP_DP_SECP521R1,  MBEDTLS_ECP_DP_NONE,
	};

	mbedtls_ssl_conf_rng(config, library_random, NULL);
	mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3,
				     MBEDTLS_SSL_MINOR_VERSION_3);
	mbedtls_ssl_conf_curves(config, curves);
}

bool
library_is_old_peer(int code)
{
	return code == MBEDTLS_ERR_SSL_BAD_HS_PROTOCOL_VERSION;
}

#endif

bool
library_has_tls13(void)
{
#ifdef MBEDTLS_SSL_PROTO_TLS1_3
	return true;
#else
	return false;
#endif
}

int
library_check(int code, const char *what)
{
	char words[200];

	if (code >= 0)
		return code;
	mbedtls_strerror(code, words, sizeof(words));
	return error_set(-EPROTO, "%s: %s", what, words);
}

int
library_random(UNUSED void *unused, unsigned char *bytes, size_t length)
{
	while (length > 0) {
		ssize_t got = getrandom(bytes, length, 0);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return MBEDTLS_ERR_SSL_INTERNAL_ERROR;
		bytes += got;
		length -= got;
	}
	return 0;
}

int
library_alert(const mbedtls_ssl_context *ssl)
{
	return ssl->in_msg[1];
}

bool
library_is_at_certificate(const mbedtls_ssl_context *ssl)
{
	return ssl->state == MBEDTLS_SSL_SERVER_CERTIFICATE;
}

bool
library_is_sending(const mbedtls_ssl_context *ssl)
{
	return ssl->out_left > 0;
}
