#include "secrets/seal.h"

#include <mbedtls/chachapoly.h>
#include <sys/random.h>

#include "base/error.h"

#define KEY_LABEL "osabox-key-1:"
#define HEX_DIGITS "0123456789abcdef"

struct header {
	char magic[12] __attribute__((nonstring));
	unsigned char version[4];
	unsigned char nonce[12];
};

struct envelope {
	struct header header;
	unsigned char tag[16];
};

_Static_assert(sizeof(struct envelope) == SEAL_OVERHEAD, "the format has no padding");

static const struct header current = { .magic = "osabox-vault", .version = { 0, 0, 0, 1 } };

void
seal_keys_wipe(struct seal_keys *keys)
{
	explicit_bzero(keys, sizeof(*keys));
}

/* The kernel fills a request of up to 256 bytes whole. */
static int
fill_randomly(void *bytes, size_t length)
{
	return TEMP_FAILURE_RETRY(getrandom(bytes, length, 0)) < 0 ? -errno : 0;
}

int
seal_key_make(struct seal_key *key)
{
	return fill_randomly(key->bytes, sizeof(key->bytes));
}

int
seal_keys_write(const struct seal_keys *keys, struct buffer *text)
{
	for (size_t i = 0; i < keys->count; i++) {
		TRY(buffer_printf(text, KEY_LABEL));
		FOR_EACH(byte, keys->items[i].bytes)
			TRY(buffer_printf(text, "%02x", *byte));
		TRY(buffer_printf(text, "\n"));
	}
	return 0;
}

static unsigned
hex_value(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

int
seal_keys_read(const struct buffer *text, struct seal_keys *keys)
{
	AUTO_KEYS struct seal_keys found = { 0 };
	const char *at = buffer_bytes(text);

	for (; found.count < COUNT_OF(found.items) && starts_with(at, KEY_LABEL); found.count++) {
		at += strlen(KEY_LABEL);
		if (strspn(at, HEX_DIGITS) != 2 * sizeof(struct seal_key))
			return -EBADMSG;
		FOR_EACH(byte, found.items[found.count].bytes) {
			*byte = hex_value(at[0]) << 4 | hex_value(at[1]);
			at += 2;
		}
		at += strspn(at, " \r\n");
	}
	if (found.count == 0 || at != buffer_bytes(text) + buffer_length(text))
		return -EBADMSG;
	*keys = found;
	return 0;
}

/* Sealing fills in the envelope's tag, and opening checks it. */
static int
apply_cipher(const struct seal_key *key, bool sealing, struct envelope *envelope, const void *input,
	     size_t length, struct buffer *out)
{
	const unsigned char *header = (const unsigned char *)&envelope->header;
	AUTO_FREE unsigned char *output = must(malloc(length + 1));
	mbedtls_chachapoly_context cipher;
	int status;

	mbedtls_chachapoly_init(&cipher);
	status = mbedtls_chachapoly_setkey(&cipher, key->bytes);
	if (status == 0 && sealing)
		status = mbedtls_chachapoly_encrypt_and_tag(&cipher, length, envelope->header.nonce,
							    header, sizeof(envelope->header), input,
							    output, envelope->tag);
	else if (status == 0)
		status = mbedtls_chachapoly_auth_decrypt(&cipher, length, envelope->header.nonce,
							 header, sizeof(envelope->header),
							 envelope->tag, input, output);
	mbedtls_chachapoly_free(&cipher);
	status = status == 0 ? buffer_add(out, output, length) : -EKEYREJECTED;
	explicit_bzero(output, length);
	return status;
}

int
seal_close(const struct seal_key *key, const struct buffer *plain, struct buffer *sealed)
{
	AUTO_BUFFER struct buffer body = { .limit = buffer_length(plain) };
	struct envelope envelope = { .header = current };

	TRY(fill_randomly(envelope.header.nonce, sizeof(envelope.header.nonce)));
	TRY(apply_cipher(key, true, &envelope, buffer_bytes(plain), buffer_length(plain), &body));
	TRY(buffer_add(sealed, &envelope, sizeof(envelope)));
	return buffer_add(sealed, buffer_bytes(&body), buffer_length(&body));
}

int
seal_open(const struct seal_key *key, const struct buffer *sealed, struct buffer *plain)
{
	struct envelope envelope;

	if (buffer_length(sealed) < sizeof(envelope))
		return -EBADMSG;
	memcpy(&envelope, buffer_bytes(sealed), sizeof(envelope));
	if (memcmp(envelope.header.magic, current.magic, sizeof(current.magic)) != 0)
		return -EBADMSG;
	if (memcmp(envelope.header.version, current.version, sizeof(current.version)) != 0)
		return -EPROTONOSUPPORT;
	return apply_cipher(key, false, &envelope, buffer_bytes(sealed) + sizeof(envelope),
			    buffer_length(sealed) - sizeof(envelope), plain);
}
