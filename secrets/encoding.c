#include "secrets/encoding.h"

#include <mbedtls/base64.h>

#include "base/error.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

struct encoding {
	void (*spell)(const struct encoding *encoding, const char *text, struct buffer *out);
	const char *characters; /* JSON escapes these; percent-encoding spares them */
	/* Base64: so many unknown bytes, `before`, the text, `after`, and more unless it `ends`. */
	size_t unknown;
	const char *before, *after;
	bool ends, for_url;
	bool lower_case; /* of percent-encoding */
};

int
encoding_to_base64(const struct buffer *bytes, struct buffer *out)
{
	size_t size = buffer_length(bytes) / 3 * 4 + 5, length = 0;
	AUTO_FREE unsigned char *text = must(malloc(size));
	int status = -EINVAL;

	if (mbedtls_base64_encode(text, size, &length, (const unsigned char *)buffer_bytes(bytes),
				  buffer_length(bytes)) == 0)
		status = buffer_add(out, text, length);
	explicit_bzero(text, size);
	return status;
}

/* Versions of mbedTLS differ in what they forgive, so they are given only the strict form. */
int
encoding_from_base64(const char *text, struct buffer *out)
{
	size_t digits = strspn(text, ALPHANUMERIC "+/"), length = 0;
	AUTO_BUFFER struct buffer padded = { .limit = digits + 2 };
	AUTO_FREE unsigned char *bytes = must(malloc(digits + 1));

	if (digits % 4 == 1 || text[digits + strspn(text + digits, "= \t")])
		return -EINVAL;
	TRY(buffer_add(&padded, text, digits));
	TRY(buffer_add(&padded, "==", -digits % 4));
	if (mbedtls_base64_decode(bytes, digits + 1, &length,
				  (const unsigned char *)buffer_bytes(&padded),
				  buffer_length(&padded)) != 0)
		return -EINVAL;
	return buffer_add(out, bytes, length);
}

static void
spell_json(const struct encoding *encoding, const char *text, struct buffer *out)
{
	for (; *text; text++) {
		if (strchr(encoding->characters, *text))
			buffer_add(out, "\\", 1);
		buffer_add(out, text, 1);
	}
}

static void
spell_percent(const struct encoding *encoding, const char *text, struct buffer *out)
{
	for (; *text; text++)
		if (strchr(encoding->characters, *text))
			buffer_add(out, text, 1);
		else
			buffer_printf(out, encoding->lower_case ? "%%%02x" : "%%%02X",
				      (unsigned char)*text);
}

/* Leaves out each digit that has bits of an unknown neighbour in it. */
static void
spell_base64(const struct encoding *encoding, const char *text, struct buffer *out)
{
	AUTO_BUFFER struct buffer bytes = { .limit = ENCODING_MAX };
	AUTO_BUFFER struct buffer digits = { .limit = ENCODING_MAX };
	size_t end;

	buffer_printf(&bytes, "%*s%s%s%s", (int)encoding->unknown, "", encoding->before ?: "", text,
		      encoding->after ?: "");
	encoding_to_base64(&bytes, &digits);
	end = encoding->ends ? buffer_length(&digits) : buffer_length(&bytes) * 8 / 6;
	for (size_t i = howmany(encoding->unknown * 8, 6); i < end; i++) {
		const char *digit = buffer_bytes(&digits) + i;

		if (encoding->for_url && (*digit == '+' || *digit == '/'))
			digit = *digit == '+' ? "-" : "_";
		buffer_add(out, digit, 1);
	}
}

static const struct encoding encodings[] = {
	{ spell_json, .characters = "" }, /* as it is */
	{ spell_json, .characters = "\"\\" },
	{ spell_json, .characters = "\"\\/" },
	{ spell_percent, .characters = ALPHANUMERIC "-._~" },
	{ spell_percent, .characters = ALPHANUMERIC "-._~/" },
	{ spell_percent, .characters = ALPHANUMERIC "-._~", .lower_case = true },
	/* Anywhere within base64. */
	{ spell_base64, .unknown = 0 },
	{ spell_base64, .unknown = 1 },
	{ spell_base64, .unknown = 2 },
	{ spell_base64, .unknown = 0, .for_url = true },
	{ spell_base64, .unknown = 1, .for_url = true },
	{ spell_base64, .unknown = 2, .for_url = true },
	/* Alone or in Basic credentials, where the neighbours are known and no bit is left over. */
	{ spell_base64, .ends = true },
	{ spell_base64, .after = ":", .ends = true },
	{ spell_base64, .unknown = 0, .before = ":", .ends = true },
	{ spell_base64, .unknown = 1, .before = ":", .ends = true },
	{ spell_base64, .unknown = 2, .before = ":", .ends = true },
};

bool
encoding_spell(size_t number, const char *text, struct buffer *out)
{
	if (number >= COUNT_OF(encodings))
		return false;
	encodings[number].spell(&encodings[number], text, out);
	return true;
}
