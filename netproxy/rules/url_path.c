#include "netproxy/rules/url_path.h"

#include <ctype.h>

#include "base/error.h"
#include "base/text.h"

struct hazard {
	const char *text, *name;
};

/* Letter case is ignored. */
static const struct hazard before_decoding[] = {
	{ "%2f", "an encoded slash" },
	{ "%00", "a control character" },
	{ "//", "a doubled slash" },
	{ "#", "a #" },
};

#define LOOKALIKE "a character that stands for a dot or a slash"

static const struct hazard after_decoding[] = {
	{ "\\", "a backslash" },
	/* Servlet containers drop a segment's parameters, so that "..;x" climbs. */
	{ ";", "a ; parameter" },
	{ "%u", "double encoding" },
	/* Unicode's compatibility forms, and Windows' code pages, turn these into . / or \. */
	{ "\u2024", LOOKALIKE },
	{ "\u2025", LOOKALIKE },
	{ "\u2044", LOOKALIKE },
	{ "\u2215", LOOKALIKE },
	{ "\u2216", LOOKALIKE },
	{ "\ufe30", LOOKALIKE },
	{ "\ufe52", LOOKALIKE },
	{ "\ufe68", LOOKALIKE },
	{ "\uff0e", LOOKALIKE },
	{ "\uff0f", LOOKALIKE },
	{ "\uff3c", LOOKALIKE },
};

static bool
is_escape(const char *at)
{
	return at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
}

bool
url_path_is_valid(const char *path)
{
	for (const char *at = path; *at; at++)
		if (*at == ' ' || iscntrl((uint8_t)*at))
			return false;
	return *path == '/';
}

char *
url_path_decode(const char *path)
{
	char *decoded = must(strndup(path, strcspn(path, "?"))), *to = decoded;

	for (const char *from = decoded; *from; from++, to++) {
		if (is_escape(from)) {
			*to = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		} else {
			*to = *from;
		}
	}
	*to = '\0';
	return decoded;
}

/*
 * Windows drops a segment's final dots and blanks, and a front server that passes the decoded path
 * on lets a ? or # end it.
 */
static bool
is_dot_segment(const char *segment)
{
	size_t length = strspn(segment, ". ");

	return length > 0 && strchr("/?#", segment[length]);
}

static const char *
check_encoded(const char *path)
{
	FOR_EACH(hazard, before_decoding)
		if (strcasestr(path, hazard->text))
			return hazard->name;
	for (const char *at = path; *at; at++)
		if (*at == '%' && !is_escape(at))
			return "a % without two hex digits";
	return NULL;
}

static const char *
check_decoded(const char *path)
{
	for (const char *at = path; *at; at++) {
		if (iscntrl((uint8_t)*at))
			return "a control character";
		if (is_escape(at))
			return "double encoding";
		if (*at == '/' && is_dot_segment(at + 1))
			return "a dot segment";
	}
	FOR_EACH(hazard, after_decoding)
		if (strcasestr(path, hazard->text))
			return hazard->name;
	/* A lax decoder reads the overlong %c0%ae as a dot. */
	return text_is_utf8(path, strlen(path)) ? NULL : "bytes that are not UTF-8";
}

const char *
url_path_ambiguity(const char *path)
{
	AUTO_FREE char *encoded = must(strndup(path, strcspn(path, "?")));
	AUTO_FREE char *decoded = url_path_decode(path);

	return check_encoded(encoded) ?: check_decoded(decoded);
}
