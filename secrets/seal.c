#include "secrets/seal.h"

#include <psa/crypto.h>
#include <sys/random.h>

#include "base/error.h"

#define KEY_LABEL "osabox-key-1:"
#define HEX_DIGITS "0123456789abcdef"
#define TAG_SIZE 16

struct header {
	char magic[12] __attribute__((nonstring));
	unsigned char version[4];
	unsigned char nonce[12];
};

struct envelope {
	struct header header;
	unsigned char tag[TAG_SIZE];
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

/* PSA's form of a sealed text is the ciphertext and then the tag. The file has the tag first. */
static int
apply_cipher(const struct seal_key *key, bool sealing, const struct header *header,
	     const struct buffer *input, struct buffer *out)
{
	size_t size = buffer_length(input) + TAG_SIZE, length = 0;
	AUTO_FREE unsigned char *output = must(malloc(size));
	psa_key_attributes_t attributes = psa_key_attributes_init();
	psa_key_id_t id;
	int status;

	psa_set_key_type(&attributes, PSA_KEY_TYPE_CHACHA20);
	psa_set_key_algorithm(&attributes, PSA_ALG_CHACHA20_POLY1305);
	psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_ENCRYPT | PSA_KEY_USAGE_DECRYPT);
	if (psa_crypto_init() != PSA_SUCCESS ||
	    psa_import_key(&attributes, key->bytes, sizeof(key->bytes), &id) != PSA_SUCCESS)
		return -ELIBBAD;
	status = (sealing ? psa_aead_encrypt : psa_aead_decrypt)(
		id, PSA_ALG_CHACHA20_POLY1305, header->nonce, sizeof(header->nonce),
		(const uint8_t *)header, sizeof(*header), (const uint8_t *)buffer_bytes(input),
		buffer_length(input), output, size, &length);
	psa_destroy_key(id);
	if (status == PSA_SUCCESS)
		status = buffer_add(out, output, length);
	else
		status = status == PSA_ERROR_INVALID_SIGNATURE ? -EKEYREJECTED : -ELIBBAD;
	explicit_bzero(output, size);
	return status;
}

int
seal_close(const struct seal_key *key, const struct buffer *plain, struct buffer *sealed)
{
	size_t length = buffer_length(plain);
	AUTO_BUFFER struct buffer body = { .limit = length + TAG_SIZE };
	struct envelope envelope = { .header = current };

	TRY(fill_randomly(envelope.header.nonce, sizeof(envelope.header.nonce)));
	TRY(apply_cipher(key, true, &envelope.header, plain, &body));
	memcpy(envelope.tag, buffer_bytes(&body) + length, TAG_SIZE);
	TRY(buffer_add(sealed, &envelope, sizeof(envelope)));
	return buffer_add(sealed, buffer_bytes(&body), length);
}

int
seal_open(const struct seal_key *key, const struct buffer *sealed, struct buffer *plain)
{
	AUTO_BUFFER struct buffer body = { .limit = buffer_length(sealed) };
	struct envelope envelope;

	if (buffer_length(sealed) < sizeof(envelope))
		return -EBADMSG;
	memcpy(&envelope, buffer_bytes(sealed), sizeof(envelope));
	if (memcmp(envelope.header.magic, current.magic, sizeof(current.magic)) != 0)
		return -EBADMSG;
	if (memcmp(envelope.header.version, current.version, sizeof(current.version)) != 0)
		return -EPROTONOSUPPORT;
	TRY(buffer_add(&body, buffer_bytes(sealed) + sizeof(envelope),
		       buffer_length(sealed) - sizeof(envelope)));
	TRY(buffer_add(&body, envelope.tag, TAG_SIZE));
	return apply_cipher(key, false, &envelope.header, &body, plain);
}
