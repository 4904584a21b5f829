#include "netproxy/tls/verify.h"

#include <arpa/inet.h>
#include <mbedtls/asn1.h>
#include <mbedtls/oid.h>
#include <strings.h>

#include "base/error.h"

#define SEQUENCE (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE)
#define PERMITTED (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_CONTEXT_SPECIFIC | 0)
#define EXCLUDED (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_CONTEXT_SPECIFIC | 1)
#define DNS_NAME (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_DNS_NAME)
#define IP_ADDRESS (MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_IP_ADDRESS)

/* A host, in the form that a certificate gives it. */
struct identity {
	int tag; /* DNS_NAME or IP_ADDRESS */
	size_t length;
	const char *name;
	unsigned char address[sizeof(struct in6_addr)];
};

static struct identity
identify(const char *host)
{
	struct identity found = { .tag = IP_ADDRESS };

	if (inet_pton(AF_INET, host, found.address) == 1)
		found.length = sizeof(struct in_addr);
	else if (inet_pton(AF_INET6, host, found.address) == 1)
		found.length = sizeof(struct in6_addr);
	else
		found = (struct identity){ .tag = DNS_NAME, .length = strlen(host), .name = host };
	return found;
}

bool
verify_is_address(const char *host)
{
	return identify(host).tag == IP_ADDRESS;
}

static bool
holds(const mbedtls_x509_buf *value, const void *bytes, size_t length)
{
	return value->len == length && memcmp(value->p, bytes, length) == 0;
}

/* Takes the next DER value off the front of `rest`. */
static int
take(mbedtls_x509_buf *rest, mbedtls_x509_buf *value)
{
	unsigned char *end;

	if (rest->len == 0)
		return -EBADMSG;
	end = rest->p + rest->len;
	value->tag = rest->p[0];
	value->p = rest->p + 1;
	if (mbedtls_asn1_get_len(&value->p, end, &value->len) != 0)
		return -EBADMSG;
	rest->p = value->p + value->len;
	rest->len = end - rest->p;
	return 0;
}

static int
take_sequence(mbedtls_x509_buf *rest, mbedtls_x509_buf *value)
{
	TRY(take(rest, value));
	return value->tag == SEQUENCE ? 0 : -EBADMSG;
}

/* "corp" covers corp and every name below it, ".corp" only those below, and "" every name. */
static bool
covers_name(const mbedtls_x509_buf *base, const struct identity *host)
{
	const char *tail;

	if (base->len > host->length)
		return false;
	tail = host->name + host->length - base->len;
	if (strncasecmp(tail, (const char *)base->p, base->len) != 0)
		return false;
	return base->len == 0 || tail == host->name || tail[0] == '.' || tail[-1] == '.';
}

/* The base is an address and then its mask. */
static bool
covers_address(const mbedtls_x509_buf *base, const struct identity *host)
{
	if (base->len != 2 * host->length)
		return false;
	for (size_t i = 0; i < host->length; i++)
		if ((host->address[i] ^ base->p[i]) & base->p[host->length + i])
			return false;
	return true;
}

/* RFC 5280, 4.2.1.10. A list says nothing of a host unless it has entries of the host's kind. */
static int
check_subtrees(mbedtls_x509_buf list, const struct identity *host)
{
	bool applies = false, covered = false;
	mbedtls_x509_buf subtree, base;

	while (list.len > 0) {
		TRY(take_sequence(&list, &subtree));
		TRY(take(&subtree, &base));
		if (base.tag != host->tag)
			continue;
		applies = true;
		covered |= (host->tag == DNS_NAME ? covers_name : covers_address)(&base, host);
	}
	if (list.tag == PERMITTED)
		return applies && !covered ? -EPERM : 0;
	if (list.tag == EXCLUDED)
		return covered ? -EPERM : 0;
	return -EBADMSG;
}

/* An extension is its identifier, perhaps "critical", and a string that holds its DER. */
static int
check_extension(mbedtls_x509_buf extension, const struct identity *host)
{
	mbedtls_x509_buf field, lists, list;

	TRY(take(&extension, &field));
	if (!holds(&field, MBEDTLS_OID_NAME_CONSTRAINTS, sizeof(MBEDTLS_OID_NAME_CONSTRAINTS) - 1))
		return 0;
	while (field.tag != MBEDTLS_ASN1_OCTET_STRING)
		TRY(take(&extension, &field));
	TRY(take_sequence(&field, &lists));
	while (lists.len > 0) {
		TRY(take(&lists, &list));
		TRY(check_subtrees(list, host));
	}
	return 0;
}

/* mbedTLS does not read a certificate whose constraints are critical, and ignores any others. */
static int
check_constraints(const mbedtls_x509_crt *authority, const struct identity *host)
{
	mbedtls_x509_buf whole = authority->v3_ext, extensions, extension;

	if (whole.len == 0)
		return 0;
	TRY(take_sequence(&whole, &extensions));
	while (extensions.len > 0) {
		TRY(take_sequence(&extensions, &extension));
		TRY(check_extension(extension, host));
	}
	return 0;
}

static bool
lists_address(const mbedtls_x509_crt *own, const struct identity *host)
{
	for (const mbedtls_x509_sequence *name = &own->subject_alt_names; name; name = name->next)
		if (name->buf.tag == IP_ADDRESS && holds(&name->buf, host->address, host->length))
			return true;
	return false;
}

static bool
names_as_issuer(const mbedtls_x509_crt *child, const mbedtls_x509_crt *parent)
{
	return holds(&child->issuer_raw, parent->subject_raw.p, parent->subject_raw.len);
}

/* Among those that the origin sent, mbedTLS seeks a certificate's issuer only further on. */
static bool
issuer_came_earlier(const mbedtls_x509_crt *own, const mbedtls_x509_crt *top)
{
	bool seen = false;

	for (const mbedtls_x509_crt *sent = own; sent; sent = sent->next) {
		if (sent == top)
			return seen;
		seen |= names_as_issuer(top, sent) && !names_as_issuer(sent, sent);
	}
	return false;
}

uint32_t
verify_certificate(const mbedtls_x509_crt *certificate, int depth, const char *host,
		   struct verify_notes *notes)
{
	struct identity identity = identify(host);

	if (!notes->top)
		notes->top = certificate;
	if (depth > 0) {
		if (check_constraints(certificate, &identity) == 0)
			return 0;
		notes->outside_constraints = true;
		return MBEDTLS_X509_BADCERT_OTHER;
	}
	notes->self_signed = names_as_issuer(certificate, certificate);
	notes->out_of_order = issuer_came_earlier(certificate, TAKE(notes->top));
	if (identity.tag == IP_ADDRESS && !lists_address(certificate, &identity))
		return MBEDTLS_X509_BADCERT_CN_MISMATCH;
	return 0;
}
