/* Git wants SHA-1 and zlib's framing here, and `osabox` links no library that has them. */
#include "workspace/patch_binary.h"

#define LINE_BYTES 52
#define ADLER_MODULUS 65521

/* It only names a file for git: nothing of ours relies on it. */
struct sha1 {
	uint32_t state[5], words[80];
	uint64_t length;
};

static uint32_t
rotate(uint32_t word, int bits)
{
	return word << bits | word >> (32 - bits);
}

static void
sha1_mix(struct sha1 *sha1)
{
	uint32_t *words = sha1->words, *state = sha1->state;
	uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];

	for (int i = 16; i < 80; i++)
		words[i] = rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
	for (int i = 0; i < 80; i++) {
		const uint32_t rounds[] = { ((b & c) | (~b & d)) + 0x5a827999,
					    (b ^ c ^ d) + 0x6ed9eba1,
					    ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc,
					    (b ^ c ^ d) + 0xca62c1d6 };
		uint32_t next = rotate(a, 5) + rounds[i / 20] + e + words[i];

		e = d, d = c, c = rotate(b, 30), b = a, a = next;
	}
	state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void
sha1_add(struct sha1 *sha1, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		uint32_t *word = &sha1->words[sha1->length++ % 64 / 4];

		*word = *word << 8 | ((const uint8_t *)bytes)[i];
		if (sha1->length % 64 == 0)
			sha1_mix(sha1);
	}
}

static void
write_object_name(FILE *out, const struct history_version *version)
{
	struct sha1 sha1 = { .state = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476,
					0xc3d2e1f0 } };
	char header[32];
	uint64_t bits;

	sha1_add(&sha1, header, snprintf(header, sizeof(header), "blob %zu", version->size) + 1);
	sha1_add(&sha1, version->bytes, version->size);
	bits = htobe64(8 * sha1.length);
	sha1_add(&sha1, "\x80", 1);
	while ((sha1.length + sizeof(bits)) % 64 != 0)
		sha1_add(&sha1, "", 1);
	sha1_add(&sha1, &bits, sizeof(bits));
	FOR_EACH(word, sha1.state)
		(void)fprintf(out, "%08x", version->mode ? *word : 0);
}

/* Lines of base 85, each behind a letter that gives its length. */
struct encoder {
	FILE *out;
	uint32_t words[LINE_BYTES / 4];
	size_t length;
};

static void
end_line(struct encoder *encoder)
{
	static const char lengths[] = "-ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "abcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
	char line[5 * COUNT_OF(encoder->words) + 1] = "";

	for (size_t i = 0; 4 * i < encoder->length; i++)
		for (size_t place = 5; place-- > 0; encoder->words[i] /= 85)
			line[5 * i + place] = digits[encoder->words[i] % 85];
	(void)fprintf(encoder->out, "%c%s\n", lengths[encoder->length], line);
	*encoder = (struct encoder){ .out = encoder->out };
}

static void
encode(struct encoder *encoder, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		uint32_t byte = ((const uint8_t *)bytes)[i];

		if (encoder->length == LINE_BYTES)
			end_line(encoder);
		encoder->words[encoder->length / 4] |= byte << (24 - 8 * (encoder->length % 4));
		encoder->length++;
	}
}

/* A zlib stream (RFC 1950) of stored blocks (RFC 1951). */
static void
write_literal(FILE *out, const struct history_version *version)
{
	struct encoder encoder = { .out = out };
	uint32_t low = 1, high = 0;
	size_t done = 0;

	(void)fprintf(out, "literal %zu\n", version->size);
	encode(&encoder, "\x78\x01", 2);
	do {
		size_t length = MIN(version->size - done, UINT16_MAX);
		const uint8_t header[] = { done + length == version->size, length, length >> 8,
					   ~length, ~length >> 8 };

		encode(&encoder, header, sizeof(header));
		for (; length > 0; length--, done++) {
			encode(&encoder, &version->bytes[done], 1);
			low = (low + (uint8_t)version->bytes[done]) % ADLER_MODULUS;
			high = (high + low) % ADLER_MODULUS;
		}
	} while (done < version->size);
	encode(&encoder, &(uint32_t){ htobe32(high << 16 | low) }, sizeof(uint32_t));
	end_line(&encoder);
	(void)fputc('\n', out);
}

void
patch_write_binary(FILE *out, const struct history_version *before,
		   const struct history_version *after)
{
	(void)fputs("index ", out);
	write_object_name(out, before);
	(void)fputs("..", out);
	write_object_name(out, after);
	(void)fputs("\nGIT binary patch\n", out);
	write_literal(out, after);
	write_literal(out, before);
}
