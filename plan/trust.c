#include "plan/trust.h"

#include "base/base64.h"
#include "base/error.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

#define OCTETS 0x04
#define SEQUENCE 0x30
#define EXPLICIT 0xa0

/* Whole values in DER. */
#define NOTHING ""
#define VERSION_3 "\x02\x01\x03"
#define OID_DATA "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
#define OID_CERTIFICATE_BAG "\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03"
#define OID_X509 "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"

/* Java trusts only a bag with Oracle's attribute "trusted key usage", which here says "any". */
static const char trusted[] = "\x31\x18\x30\x16"
			      "\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01"
			      "\x31\x06\x06\x04\x55\x1d\x25\x00";

/* Puts the next certificate into `der`, and moves *pem past it. Damaged ones are passed over. */
static bool
next_certificate(const char **pem, struct buffer *der)
{
	const char *at, *end;

	while ((at = strstr(*pem, BEGIN)) && (end = strstr(at += strlen(BEGIN), END))) {
		AUTO_FREE char *text = must(calloc(1, end - at + 1));

		for (char *to = text; at < end; at++)
			if (*at > ' ')
				*to++ = *at;
		*pem = end;
		buffer_drop(der, SIZE_MAX);
		if (base64_decode(text, der) == 0 && buffer_length(der) > 0)
			return true;
	}
	return false;
}

/* Makes `value` the content of a new one with this tag, in which `before` comes first. */
static int
wrap(struct buffer *value, uint8_t tag, const char *before)
{
	AUTO_BUFFER struct buffer content = *value;
	size_t length = strlen(before) + buffer_length(&content), digits = 0;
	uint8_t head[2 + sizeof(length)] = { tag, length };

	*value = (struct buffer){ .limit = content.limit };
	if (length > INT8_MAX) {
		for (size_t rest = length; rest > 0; rest >>= 8)
			digits++;
		head[1] = 0x80 | digits;
		for (size_t i = digits; i > 0; i--, length >>= 8)
			head[1 + i] = length & UINT8_MAX;
	}
	TRY(buffer_add(value, head, 2 + digits));
	TRY(buffer_add(value, before, strlen(before)));
	return buffer_add(value, buffer_bytes(&content), buffer_length(&content));
}

/* SEQUENCE { type, [0] OCTET STRING }, the shape of both a ContentInfo and a CertBag. */
static int
wrap_typed(struct buffer *value, const char *type)
{
	TRY(wrap(value, OCTETS, NOTHING));
	TRY(wrap(value, EXPLICIT, NOTHING));
	return wrap(value, SEQUENCE, type);
}

/* RFC 7292, from the inside out. */
int
trust_for_java(const char *pem, struct buffer *out)
{
	AUTO_BUFFER struct buffer bag = { .limit = TRUST_SIZE_MAX };
	AUTO_BUFFER struct buffer store = { .limit = TRUST_SIZE_MAX };

	while (next_certificate(&pem, &bag)) {
		TRY(wrap_typed(&bag, OID_X509));
		TRY(wrap(&bag, EXPLICIT, NOTHING));
		TRY(buffer_add(&bag, trusted, sizeof(trusted) - 1));
		TRY(wrap(&bag, SEQUENCE, OID_CERTIFICATE_BAG));
		TRY(buffer_add(&store, buffer_bytes(&bag), buffer_length(&bag)));
	}
	TRY(wrap(&store, SEQUENCE, NOTHING)); /* SafeContents */
	TRY(wrap_typed(&store, OID_DATA));
	TRY(wrap(&store, SEQUENCE, NOTHING)); /* AuthenticatedSafe */
	TRY(wrap_typed(&store, OID_DATA));
	TRY(wrap(&store, SEQUENCE, VERSION_3));
	return buffer_add(out, buffer_bytes(&store), buffer_length(&store));
}

int
trust_for_chromium(const char *pem, struct buffer *out)
{
	AUTO_BUFFER struct buffer der = { .limit = TRUST_SIZE_MAX };

	TRY(buffer_printf(out, "{\"CACertificates\": ["));
	for (const char *comma = ""; next_certificate(&pem, &der); comma = ", ") {
		TRY(buffer_printf(out, "%s\"", comma));
		TRY(base64_encode(buffer_bytes(&der), buffer_length(&der), out));
		TRY(buffer_printf(out, "\""));
	}
	return buffer_printf(out, "]}\n");
}
