/*
 * RFC 5280's structures, from mbedTLS's ASN.1 writer. The X.509 writer of 2.28 has no setter for
 * names or purposes, and puts a NULL after ecdsa-with-SHA256, for which rustls refuses the lot.
 *
 * The writer works from the end to the start, so each function gives its last field first.
 */
#include "netproxy/tls/certificate.h"

#include <arpa/inet.h>
#include <mbedtls/asn1write.h>
#include <mbedtls/oid.h>
#include <stdio.h>

#include "base/error.h"

#define SEQUENCE (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SEQUENCE)
#define SET (MBEDTLS_ASN1_CONSTRUCTED | MBEDTLS_ASN1_SET)
#define IMPLICIT(number) (MBEDTLS_ASN1_CONTEXT_SPECIFIC | (number))
#define EXPLICIT(number) (MBEDTLS_ASN1_CONSTRUCTED | IMPLICIT(number))
#define PUT_LITERAL(writer, tag, text) put(writer, tag, text, sizeof(text) - 1)
#define KEY_ID_SIZE 20

/* After a fault the output is void: check `status` last. */
struct writer {
	unsigned char *start, *at;
	int status;
};

struct public_key {
	unsigned char der[128];
	size_t length;
	unsigned char id[LIBRARY_SHA256_SIZE];
};

static void
note(struct writer *writer, int code)
{
	if (code < 0)
		writer->status = code;
}

static void
put_raw(struct writer *writer, const void *bytes, size_t length)
{
	note(writer, mbedtls_asn1_write_raw_buffer(&writer->at, writer->start, bytes, length));
}

/* Makes one value of all that was written since the writer stood at `end`. */
static void
wrap(struct writer *writer, int tag, const unsigned char *end)
{
	note(writer, mbedtls_asn1_write_len(&writer->at, writer->start, end - writer->at));
	note(writer, mbedtls_asn1_write_tag(&writer->at, writer->start, tag));
}

static void
put(struct writer *writer, int tag, const void *bytes, size_t length)
{
	const unsigned char *end = writer->at;

	put_raw(writer, bytes, length);
	wrap(writer, tag, end);
}

static void
put_algorithm(struct writer *writer)
{
	const unsigned char *end = writer->at;

	PUT_LITERAL(writer, MBEDTLS_ASN1_OID, MBEDTLS_OID_ECDSA_SHA256);
	wrap(writer, SEQUENCE, end);
}

/* Taken from the key, so that two authorities never share a name and a renewed one keeps its. */
static void
put_name(struct writer *writer, const char *role, const struct public_key *key)
{
	const unsigned char *end = writer->at;
	char name[64];

	snprintf(name, sizeof(name), "Osabox %s %02x%02x%02x%02x", role, key->id[0], key->id[1],
		 key->id[2], key->id[3]);
	put(writer, MBEDTLS_ASN1_UTF8_STRING, name, strlen(name));
	PUT_LITERAL(writer, MBEDTLS_ASN1_OID, MBEDTLS_OID_AT_CN);
	wrap(writer, SEQUENCE, end);
	wrap(writer, SET, end);
	wrap(writer, SEQUENCE, end);
}

static void
put_time(struct writer *writer, time_t when)
{
	struct tm parts = { 0 };
	char text[32];
	size_t length = strftime(text, sizeof(text), "%Y%m%d%H%M%SZ", gmtime_r(&when, &parts));

	if (parts.tm_year + 1900 < 2050)
		put(writer, MBEDTLS_ASN1_UTC_TIME, text + 2, length - 2);
	else
		put(writer, MBEDTLS_ASN1_GENERALIZED_TIME, text, length);
}

/* It starts a day ago, in case the clock is set back. */
static void
put_validity(struct writer *writer, time_t until)
{
	const unsigned char *end = writer->at;

	put_time(writer, until);
	put_time(writer, MIN(time(NULL), until) - CERTIFICATE_DAY);
	wrap(writer, SEQUENCE, end);
}

static void
put_serial(struct writer *writer)
{
	unsigned char serial[16] = { 0 };

	note(writer, library_random(NULL, serial, sizeof(serial)));
	serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
	put(writer, MBEDTLS_ASN1_INTEGER, serial, sizeof(serial));
}

static void
wrap_extension(struct writer *writer, const char *oid, bool critical, const unsigned char *end)
{
	wrap(writer, MBEDTLS_ASN1_OCTET_STRING, end);
	if (critical)
		PUT_LITERAL(writer, MBEDTLS_ASN1_BOOLEAN, "\xff");
	put(writer, MBEDTLS_ASN1_OID, oid, strlen(oid));
	wrap(writer, SEQUENCE, end);
}

static void
put_host(struct writer *writer, const char *host)
{
	const unsigned char *end = writer->at;
	struct in6_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		put(writer, IMPLICIT(7), &address, sizeof(struct in_addr));
	else if (inet_pton(AF_INET6, host, &address) == 1)
		put(writer, IMPLICIT(7), &address, sizeof(address));
	else
		put(writer, IMPLICIT(2), host, strlen(host));
	wrap(writer, SEQUENCE, end);
	wrap_extension(writer, MBEDTLS_OID_SUBJECT_ALT_NAME, false, end);

	end = writer->at;
	PUT_LITERAL(writer, MBEDTLS_ASN1_OID, MBEDTLS_OID_SERVER_AUTH);
	wrap(writer, SEQUENCE, end);
	wrap_extension(writer, MBEDTLS_OID_EXTENDED_KEY_USAGE, false, end);
}

static void
put_powers(struct writer *writer, bool is_authority)
{
	const unsigned char *end = writer->at;
	unsigned char usage =
		is_authority ? MBEDTLS_X509_KU_KEY_CERT_SIGN : MBEDTLS_X509_KU_DIGITAL_SIGNATURE;

	note(writer, mbedtls_asn1_write_named_bitstring(&writer->at, writer->start, &usage, 8));
	wrap_extension(writer, MBEDTLS_OID_KEY_USAGE, true, end);

	end = writer->at;
	if (is_authority) {
		PUT_LITERAL(writer, MBEDTLS_ASN1_INTEGER, "\0"); /* no authority below it */
		PUT_LITERAL(writer, MBEDTLS_ASN1_BOOLEAN, "\xff");
	}
	wrap(writer, SEQUENCE, end);
	wrap_extension(writer, MBEDTLS_OID_BASIC_CONSTRAINTS, true, end);
}

static void
put_key_ids(struct writer *writer, const struct public_key *issuer, const struct public_key *own)
{
	const unsigned char *end = writer->at;

	put(writer, IMPLICIT(0), issuer->id, KEY_ID_SIZE);
	wrap(writer, SEQUENCE, end);
	wrap_extension(writer, MBEDTLS_OID_AUTHORITY_KEY_IDENTIFIER, false, end);

	end = writer->at;
	put(writer, MBEDTLS_ASN1_OCTET_STRING, own->id, KEY_ID_SIZE);
	wrap_extension(writer, MBEDTLS_OID_SUBJECT_KEY_IDENTIFIER, false, end);
}

static int
digest(const unsigned char *bytes, size_t length, unsigned char hash[LIBRARY_SHA256_SIZE])
{
	return mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), bytes, length, hash);
}

static int
describe_key(mbedtls_pk_context *key, struct public_key *public)
{
	int length = mbedtls_pk_write_pubkey_der(key, public->der, sizeof(public->der));

	TRY(length);
	public->length = length;
	memmove(public->der, public->der + sizeof(public->der) - length, length);
	return digest(public->der, length, public->id);
}

/* The part that is signed. */
static int
put_statement(struct writer *writer, const struct certificate_request *request)
{
	const unsigned char *end = writer->at, *version_end;
	struct public_key issuer, own;

	TRY(describe_key(request->authority, &issuer));
	TRY(describe_key(request->key, &own));
	if (request->host)
		put_host(writer, request->host);
	put_key_ids(writer, &issuer, &own);
	put_powers(writer, !request->host);
	wrap(writer, SEQUENCE, end);
	wrap(writer, EXPLICIT(3), end);

	put_raw(writer, own.der, own.length);
	put_name(writer, request->host ? "proxy" : "authority", &own);
	put_validity(writer, request->until);
	put_name(writer, "authority", &issuer);
	put_algorithm(writer);
	put_serial(writer);
	version_end = writer->at;
	PUT_LITERAL(writer, MBEDTLS_ASN1_INTEGER, "\2");
	wrap(writer, EXPLICIT(0), version_end);
	wrap(writer, SEQUENCE, end);
	return writer->status;
}

static int
issue(const struct certificate_request *request, struct certificate *certificate)
{
	unsigned char statement[sizeof(certificate->der)], whole[sizeof(certificate->der)];
	unsigned char hash[LIBRARY_SHA256_SIZE], signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
	unsigned char *inner_end = statement + sizeof(statement), *end = whole + sizeof(whole);
	struct writer inner = { statement, inner_end, 0 }, outer = { whole, end, 0 };
	size_t length;

	TRY(put_statement(&inner, request));
	TRY(digest(inner.at, inner_end - inner.at, hash));
	TRY(library_sign(request->authority, hash, signature, &length));

	TRY(mbedtls_asn1_write_bitstring(&outer.at, outer.start, signature, length * 8));
	put_algorithm(&outer);
	put_raw(&outer, inner.at, inner_end - inner.at);
	wrap(&outer, SEQUENCE, end);
	TRY(outer.status);
	certificate->length = end - outer.at;
	memcpy(certificate->der, outer.at, certificate->length);
	return 0;
}

int
certificate_issue(const struct certificate_request *request, struct certificate *certificate)
{
	return library_check(issue(request, certificate), "cannot sign a certificate");
}
