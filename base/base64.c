#include "base/base64.h"

#include "base/error.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

int
base64_encode(const void *bytes, size_t length, struct buffer *out)
{
	for (size_t at = 0; at < length; at += 3) {
		size_t count = MIN(length - at, 3);
		uint8_t group[3] = { 0 };
		char digits[4] = { '=', '=', '=', '=' };
		uint32_t bits;

		memcpy(group, (const char *)bytes + at, count);
		bits = group[0] << 16 | group[1] << 8 | group[2];
		for (size_t i = 0; i <= count; i++)
			digits[i] = alphabet[bits >> (18 - 6 * i) & 63];
		TRY(buffer_add(out, digits, sizeof(digits)));
	}
	return 0;
}

int
base64_decode(const char *text, struct buffer *out)
{
	size_t digits = strspn(text, alphabet), padding = strspn(text + digits, "=");
	uint32_t bits = 0;

	if (text[digits + padding] || digits % 4 == 1 || (padding && padding != -digits % 4))
		return -EINVAL;
	for (size_t i = 0; i < digits; i++) {
		bits = bits << 6 | (uint32_t)(strchr(alphabet, text[i]) - alphabet);
		if (i % 4 != 0)
			TRY(buffer_add(out, &(uint8_t){ bits >> (6 - 2 * (i % 4)) }, 1));
	}
	return 0;
}
