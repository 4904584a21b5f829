#include "base/text.h"

#include <stdio.h>

#include "base/error.h"

/* The length of the character at `text`, or 0 if it is not well-formed UTF-8. */
static size_t
decode(const char *text, size_t available, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	uint32_t value = (uint8_t)text[0];
	size_t length = value < 0x80 ? 1 : (size_t)__builtin_clz(~(value << 24));

	if (value >= 0x80) {
		if (length < 2 || length > 4 || length > available)
			return 0;
		value &= 0x7f >> length;
	}
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (text[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
}

static bool
steers_terminal(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

bool
text_is_utf8(const char *text, size_t length)
{
	uint32_t character;

	for (size_t at = 0, step; at < length; at += step) {
		step = decode(text + at, length - at, &character);
		if (step == 0)
			return false;
	}
	return true;
}

static char *
rewrite(const char *text, bool for_terminal)
{
	size_t length = strlen(text);
	char *result = must(calloc(length + 1, 4));
	char *end = result;

	for (size_t at = 0; at < length;) {
		uint32_t character = 0;
		size_t step = decode(text + at, length - at, &character);

		if (step > 0 && !(for_terminal && steers_terminal(character)))
			end = mempcpy(end, text + at, step);
		else if (for_terminal)
			end += snprintf(end, 5, "\\x%02x", (uint8_t)text[at]), step = 1;
		else
			end = stpcpy(end, "\xef\xbf\xbd"), step = 1;
		at += step;
	}
	return result;
}

char *
text_escape(const char *text)
{
	return rewrite(text, true);
}

char *
text_to_utf8(const char *text)
{
	return rewrite(text, false);
}

void
text_copy(char *to, size_t size, const char *from)
{
	size_t length = strnlen(from, size - 1);

	memmove(to, from, length);
	to[length] = '\0';
}
