#include "base/text.h"

#include <stdio.h>

#include "base/hash.h"

#define SHORT_TEXT_MAX (1 << 20)
#define LONGEST_CHARACTER 4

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

/*
 * What steers a terminal, shows as nothing or passes for a space: Unicode's controls (Cc), format
 * characters (Cf), separators (Z) other than the space, and Default_Ignorable_Code_Point.
 */
static const struct {
	uint32_t first, last;
} unprintable[] = {
	{ 0x0000, 0x001f },   { 0x007f, 0x00a0 },   { 0x00ad, 0x00ad },   { 0x034f, 0x034f },
	{ 0x0600, 0x0605 },   { 0x061c, 0x061c },   { 0x06dd, 0x06dd },   { 0x070f, 0x070f },
	{ 0x0890, 0x0891 },   { 0x08e2, 0x08e2 },   { 0x115f, 0x1160 },   { 0x1680, 0x1680 },
	{ 0x17b4, 0x17b5 },   { 0x180b, 0x180f },   { 0x2000, 0x200f },   { 0x2028, 0x202f },
	{ 0x205f, 0x206f },   { 0x3000, 0x3000 },   { 0x3164, 0x3164 },   { 0xfe00, 0xfe0f },
	{ 0xfeff, 0xfeff },   { 0xffa0, 0xffa0 },   { 0xfff0, 0xfffb },   { 0x110bd, 0x110bd },
	{ 0x110cd, 0x110cd }, { 0x13430, 0x1343f }, { 0x1bca0, 0x1bca3 }, { 0x1d173, 0x1d17a },
	{ 0xe0000, 0xe0fff },
};

static bool
is_printable(uint32_t character)
{
	FOR_EACH(range, unprintable)
		if (character <= range->last)
			return character < range->first;
	return true;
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

size_t
text_whole_length(const char *bytes, size_t length)
{
	for (size_t back = 1; back < LONGEST_CHARACTER && back <= length; back++) {
		uint8_t byte = bytes[length - back];
		size_t needed = __builtin_clz(~((uint32_t)byte << 24));

		if (needed == 1)
			continue;
		if (needed > back && needed <= LONGEST_CHARACTER &&
		    text_is_utf8(bytes, length - back))
			return length - back;
		break;
	}
	return length;
}

size_t
text_partial_start(const char *bytes, size_t length)
{
	size_t partial = 0;

	while (partial < MIN(length, LONGEST_CHARACTER - 1) && (bytes[partial] & 0xc0) == 0x80)
		partial++;
	return partial;
}

bool
text_suits_json(const char *bytes, size_t length)
{
	size_t growth = 0;

	if (!text_is_utf8(bytes, length))
		return false;
	if (length <= SHORT_TEXT_MAX)
		return true;
	for (size_t i = 0; i < length; i++) {
		uint8_t byte = bytes[i];

		if (byte == '"' || byte == '\\' || (byte >= '\b' && byte <= '\r' && byte != '\v'))
			growth += strlen("\\n") - 1;
		else if (byte < ' ')
			growth += strlen("\\u0000") - 1;
	}
	return growth <= length;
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

		if (step > 0 && (!for_terminal || is_printable(character)))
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

char *
text_quote(const char *text, const char *breaks)
{
	char *quoted = must(calloc(strlen(text) + 1, strlen("'\\''"))), *end = quoted;

	*end++ = '\'';
	for (; *text; text++) {
		*end++ = *text;
		if (*text == '\'')
			end = stpcpy(end, "\\''");
		else if (strchr(breaks, *text))
			end = stpcpy(end, "''");
	}
	*end = '\'';
	return quoted;
}

void
text_copy(char *to, size_t size, const char *from)
{
	size_t length = strnlen(from, size - 1);

	memmove(to, from, length);
	to[length] = '\0';
}

uint64_t
text_hash(const char *text)
{
	return hash_bytes(HASH_START, text, strlen(text));
}
