#include "netproxy/tls/context.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/places.h"
#include "base/text.h"
#include "netproxy/tls/authority.h"

#define LEAF_LIFETIME (30 * CERTIFICATE_DAY)
#define RESUME_SECONDS 600

/* ChaCha20 is first because mbedTLS runs it fastest. 2.28 passes over those of TLS 1.3. */
static const char *const ciphers[] = {
	"TLS1-3-CHACHA20-POLY1305-SHA256",
	"TLS1-3-AES-128-GCM-SHA256",
	"TLS1-3-AES-256-GCM-SHA384",
	"TLS-ECDHE-ECDSA-WITH-CHACHA20-POLY1305-SHA256",
	"TLS-ECDHE-RSA-WITH-CHACHA20-POLY1305-SHA256",
	"TLS-ECDHE-ECDSA-WITH-AES-128-GCM-SHA256",
	"TLS-ECDHE-RSA-WITH-AES-128-GCM-SHA256",
	"TLS-ECDHE-ECDSA-WITH-AES-256-GCM-SHA384",
	"TLS-ECDHE-RSA-WITH-AES-256-GCM-SHA384",
};

static int
configure(struct tls_context *context, mbedtls_ssl_config *config, int role)
{
	static const char *protocols[] = { "http/1.1", "http/1.0", NULL };

	TRY(mbedtls_ssl_config_defaults(config, role, MBEDTLS_SSL_TRANSPORT_STREAM,
					MBEDTLS_SSL_PRESET_DEFAULT));
	library_configure(config);
	mbedtls_ssl_conf_ciphersuites(config, context->ciphers);
	return mbedtls_ssl_conf_alpn_protocols(config, protocols);
}

bool
context_set_host(struct tls *tls, const char *name, size_t length)
{
	char host[sizeof(tls->host)] = "";

	if (length > 0 && name[length - 1] == '.')
		length--;
	if (length == 0 || length >= sizeof(host))
		return false;
	for (size_t i = 0; i < length; i++)
		host[i] = tolower((unsigned char)name[i]);
	if (strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != length)
		return false;
	memcpy(tls->host, host, sizeof(host));
	return true;
}

static int
find_leaf(struct tls_context *context, const char *host, const struct tls_leaf **found)
{
	struct tls_leaf fresh = { .issued = time(NULL) };
	struct certificate_request request = { &context->authority, &context->leaf_key, host,
					       fresh.issued + LEAF_LIFETIME };
	struct tls_leaf *place;

	for (size_t i = 0; i < MIN(context->leaf_count, TLS_LEAVES_MAX); i++) {
		place = &context->leaves[i];
		if (same(place->host, host) &&
		    llabs(fresh.issued - place->issued) < CERTIFICATE_DAY) {
			*found = place;
			return 0;
		}
	}
	TRY(certificate_issue(&request, &fresh.certificate));
	text_copy(fresh.host, sizeof(fresh.host), host);
	place = &context->leaves[context->leaf_count++ % TLS_LEAVES_MAX];
	*place = fresh;
	*found = place;
	return 0;
}

/* The session gets a copy, because the cache may drop a leaf in the middle of a handshake. */
int
context_load_leaf(struct tls *tls)
{
	const struct tls_leaf *leaf;

	TRY(find_leaf(tls->context, tls->host, &leaf));
	mbedtls_x509_crt_free(&tls->leaf);
	mbedtls_x509_crt_init(&tls->leaf);
	return library_check(mbedtls_x509_crt_parse_der(&tls->leaf, leaf->certificate.der,
							leaf->certificate.length),
			     "cannot read our own certificate");
}

static int
on_server_name(void *shared, UNUSED mbedtls_ssl_context *ssl, const unsigned char *name,
	       size_t length)
{
	struct tls *tls = ((struct tls_context *)shared)->shaking;

	if (!tls || !context_set_host(tls, (const char *)name, length))
		return -1;
	return context_load_leaf(tls);
}

static int
configure_server(struct tls_context *context)
{
	TRY(library_make_key(&context->leaf_key));
	TRY(configure(context, &context->server, MBEDTLS_SSL_IS_SERVER));
	TRY(library_start_tickets(&context->tickets, RESUME_SECONDS));
	mbedtls_ssl_conf_session_tickets_cb(&context->server, mbedtls_ssl_ticket_write,
					    mbedtls_ssl_ticket_parse, &context->tickets);
	mbedtls_ssl_conf_sni(&context->server, on_server_name, context);
	return 0;
}

int
tls_context_create(int state, struct tls_context **created)
{
	struct tls_context *context;
	size_t count = 0;
	int code;

	TRY(library_start());
	context = must(calloc(1, sizeof(*context)));
	mbedtls_pk_init(&context->authority);
	mbedtls_pk_init(&context->leaf_key);
	mbedtls_ssl_config_init(&context->server);
	mbedtls_ssl_ticket_init(&context->tickets);
	_Static_assert(COUNT_OF(ciphers) < COUNT_OF(context->ciphers), "the list ends with 0");
	FOR_EACH(name, ciphers) {
		context->ciphers[count] = mbedtls_ssl_get_ciphersuite_id(*name);
		count += context->ciphers[count] != 0;
	}
	code = authority_load(state, &context->authority);
	if (code == 0)
		code = library_check(configure_server(context), "cannot set up TLS");
	if (code < 0) {
		tls_context_free(context);
		return code;
	}
	*created = context;
	return 0;
}

static void
free_trust(struct tls_trust *trust)
{
	mbedtls_ssl_config_free(&trust->config);
	mbedtls_x509_crt_free(&trust->roots);
	free(trust->path);
	free(trust);
}

void
tls_context_free(struct tls_context *context)
{
	if (!context)
		return;
	while (context->trusts) {
		struct tls_trust *trust = context->trusts;

		context->trusts = trust->next;
		free_trust(trust);
	}
	FOR_EACH(visit, context->visits)
		mbedtls_ssl_session_free(&visit->session);
	mbedtls_ssl_ticket_free(&context->tickets);
	mbedtls_ssl_config_free(&context->server);
	mbedtls_pk_free(&context->leaf_key);
	mbedtls_pk_free(&context->authority);
	free(context);
}

/* Returns how many certificates mbedTLS could not read. The rest still serve. */
static int
read_roots(const char *ca_file, mbedtls_x509_crt *roots)
{
	const char *path = ca_file ? ca_file : place_system_roots();
	int code = mbedtls_x509_crt_parse_file(roots, path);

	if (code == MBEDTLS_ERR_PK_FILE_IO_ERROR)
		return error_set(-errno, "cannot read the certificates in %s: %m. %s", path,
				 ca_file ? "Check the grant's `ca_file`."
					 : "Install the package ca-certificates.");
	if (code < 0)
		return error_set(
			-EBADMSG,
			"%s holds no certificate in PEM or DER that mbedTLS can read. If it "
			"has one with " TLS_UNREADABLE ", a human can list the host under "
			"`tunnel` in its grant.",
			path);
	return code;
}

int
tls_check_roots(const char *ca_file)
{
	mbedtls_x509_crt roots;
	int code;

	TRY(library_start());
	mbedtls_x509_crt_init(&roots);
	code = read_roots(ca_file, &roots);
	mbedtls_x509_crt_free(&roots);
	return MIN(code, 0);
}

/* It only adds faults to mbedTLS's. A session's own callback is not called by 3.6.0 in TLS 1.3. */
static int
on_certificate(void *shared, mbedtls_x509_crt *certificate, int depth, uint32_t *faults)
{
	struct tls *tls = ((struct tls_context *)shared)->shaking;

	if (!tls)
		return MBEDTLS_ERR_X509_FATAL_ERROR;
	tls->saw_certificate = true;
	*faults |= verify_certificate(certificate, depth, tls->host, &tls->chain);
	return 0;
}

static int
load_trust(struct tls_context *context, struct tls_trust *trust)
{
	trust->unreadable = read_roots(trust->path, &trust->roots);
	TRY(trust->unreadable);
	TRY(library_check(configure(context, &trust->config, MBEDTLS_SSL_IS_CLIENT),
			  "cannot set up TLS"));
	mbedtls_ssl_conf_authmode(&trust->config, MBEDTLS_SSL_VERIFY_REQUIRED);
	mbedtls_ssl_conf_ca_chain(&trust->config, &trust->roots, NULL);
	mbedtls_ssl_conf_verify(&trust->config, on_certificate, context);
	return 0;
}

int
context_find_trust(struct tls_context *context, const char *ca_file, struct tls_trust **found)
{
	struct tls_trust *trust;
	int code;

	for (trust = context->trusts; trust; trust = trust->next) {
		if (ca_file && trust->path ? same(ca_file, trust->path) : ca_file == trust->path) {
			*found = trust;
			return 0;
		}
	}
	trust = must(calloc(1, sizeof(*trust)));
	trust->path = ca_file ? must(strdup(ca_file)) : NULL;
	mbedtls_x509_crt_init(&trust->roots);
	mbedtls_ssl_config_init(&trust->config);
	code = load_trust(context, trust);
	if (code < 0) {
		free_trust(trust);
		return code;
	}
	trust->next = context->trusts;
	*found = context->trusts = trust;
	return 0;
}

/* A resumed session shows no certificate, so it serves only the same name and the same roots. */
static struct tls_visit *
find_visit(const struct tls *tls)
{
	FOR_EACH(visit, tls->context->visits)
		if (visit->trust == tls->trust && same(visit->host, tls->host))
			return visit;
	return NULL;
}

void
context_recall_visit(struct tls *tls)
{
	const struct tls_visit *visit = find_visit(tls);

	if (visit && clock_now_ms() < visit->expires)
		mbedtls_ssl_set_session(&tls->ssl, &visit->session);
}

void
context_forget_visit(struct tls *tls)
{
	struct tls_visit *visit = find_visit(tls);

	if (visit)
		visit->expires = 0;
}

void
context_remember_visit(struct tls *tls)
{
	struct tls_context *context = tls->context;
	struct tls_visit *visit = find_visit(tls);

	/* Only a fresh proof starts the clock. TLS 1.3's tickets come later, and are not kept. */
	if (!tls->saw_certificate || !same(mbedtls_ssl_get_version(&tls->ssl), "TLSv1.2"))
		return;
	if (!visit)
		visit = &context->visits[context->visit_count++ % TLS_VISITS_MAX];
	mbedtls_ssl_session_free(&visit->session);
	mbedtls_ssl_session_init(&visit->session);
	text_copy(visit->host, sizeof(visit->host), tls->host);
	visit->trust = tls->trust;
	visit->expires = 0;
	if (mbedtls_ssl_get_session(&tls->ssl, &visit->session) == 0)
		visit->expires = clock_now_ms() + RESUME_SECONDS * 1000;
}
