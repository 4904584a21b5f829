#include "tools/client/url.h"

#include <ctype.h>
#include <stdio.h>

#include "base/error.h"

#define SCHEME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-."

static char *
copy_lower(struct arena *arena, const char *text, size_t length)
{
	char *copy = arena_copy_bytes(arena, text, length);

	for (char *at = copy; *at; at++)
		*at = (char)tolower((uint8_t)*at);
	return copy;
}

/* Up to its fragment, with %XX for each byte that is not visible ASCII. */
static const char *
encode(struct arena *arena, const char *text)
{
	char *encoded = arena_alloc(arena, 3 * strlen(text) + 1), *end = encoded;

	for (; *text && *text != '#'; text++) {
		if (isgraph((uint8_t)*text))
			*end++ = *text;
		else
			end += snprintf(end, 4, "%%%02X", (uint8_t)*text);
	}
	return encoded;
}

static const char *
remove_dot_segments(struct arena *arena, const char *path)
{
	char *plain = arena_alloc(arena, strlen(path) + 2), *end = plain;

	while (*path == '/') {
		size_t length = 1 + strcspn(path + 1, "/?");
		bool is_dots = length > 1 && length <= 3 && memcmp(path, "/..", length) == 0;

		if (!is_dots)
			end = mempcpy(end, path, length);
		else if (length == 3)
			end = memrchr(plain, '/', end - plain) ?: plain;
		path += length;
		if (is_dots && *path != '/')
			*end++ = '/';
	}
	if (end == plain)
		*end++ = '/';
	memcpy(end, path, strlen(path) + 1);
	return plain;
}

static const char *
merge_path(struct arena *arena, const char *base, const char *reference)
{
	int length = (int)strcspn(base, "?");

	if (*reference == '/')
		return reference;
	if (!*reference)
		return base;
	while (*reference != '?' && base[length - 1] != '/')
		length--;
	return arena_printf(arena, "%.*s%s", length, base, reference);
}

/* `text` is what follows the "//". */
static int
read_authority(struct arena *arena, const char *text, struct url *url)
{
	size_t length = strcspn(text, "/?");
	char *authority = copy_lower(arena, text, length), *port = strrchr(authority, ':');

	/* It is not quoted back: it may hold a password. */
	if (strchr(authority, '@'))
		return error_set(-EINVAL, "a URL cannot hold a user or a password. Send them with "
					  "-H 'Authorization: ...'.");
	if (length == 0 || strchr(authority, '%'))
		return error_set(-EINVAL, "a URL needs a host name in ASCII (xn--...), as in "
					  "https://example.org/.");
	if (port && same(port, same(url->scheme, "https") ? ":443" : ":80"))
		*port = '\0';
	url->authority = authority;
	url->path = text + length;
	return 0;
}

int
url_parse(struct arena *arena, const char *text, const struct url *base, struct url *url)
{
	struct url parsed = base ? *base : (struct url){ .scheme = "https" };
	size_t length;

	text = encode(arena, text);
	length = strspn(text, SCHEME_CHARACTERS);
	if (length > 0 && starts_with(text + length, base ? ":" : "://")) {
		parsed.scheme = copy_lower(arena, text, length);
		text += length + 1;
		if (!(same(parsed.scheme, "https") || same(parsed.scheme, "http")) ||
		    !starts_with(text, "//"))
			return error_set(-EINVAL,
					 "cannot fetch a URL that starts with %.20s:. "
					 "Give one that starts with https://.",
					 parsed.scheme);
	}
	if (starts_with(text, "//"))
		TRY(read_authority(arena, text + 2, &parsed));
	else if (base)
		parsed.path = merge_path(arena, base->path, text);
	else
		TRY(read_authority(arena, text, &parsed));
	parsed.path = remove_dot_segments(arena, parsed.path);
	if (strlen(parsed.authority) + strlen(parsed.path) > URL_LENGTH_MAX)
		return error_set(-EMSGSIZE, "a URL has at most %d characters. Send data with -d.",
				 URL_LENGTH_MAX);
	*url = parsed;
	return 0;
}

const char *
url_text(struct arena *arena, const struct url *url)
{
	return arena_printf(arena, "%s://%s%s", url->scheme, url->authority, url->path);
}

bool
url_same_origin(const struct url *a, const struct url *b)
{
	return same(a->scheme, b->scheme) && same(a->authority, b->authority);
}
