/* Text that came from a user or a sandbox, made safe to show. Results are the caller's to free. */
#pragma once

#include "base/macros.h"

bool text_is_utf8(const char *text, size_t length);

/* Text that is cut in the middle of a character is still text, without that character. */
size_t text_whole_length(const char *bytes, size_t length);  /* up to the last one */
size_t text_partial_start(const char *bytes, size_t length); /* what is left of the first one */

/*
 * Whether the bytes should travel as a JSON string, and not in base64. They must be UTF-8, and past
 * 1 MiB JSON's escapes must not more than double them: most control bytes take six.
 */
bool text_suits_json(const char *bytes, size_t length);

/* For terminals: controls, invisible characters and bytes that are not UTF-8 become \xNN. */
char *text_escape(const char *text);

/* For JSON: each byte that is not UTF-8 becomes U+FFFD. */
char *text_to_utf8(const char *text);

/*
 * In single quotes, for a shell to read as one word. The quotes close and open again after each
 * character in `breaks`, so that nothing else takes it together with the next.
 */
char *text_quote(const char *text, const char *breaks);

/* Copies as much as fits, and always ends the string. */
void text_copy(char *to, size_t size, const char *from);

/* FNV-1a, which stored names depend on. Anyone can make two texts collide. */
uint64_t text_hash(const char *text);
