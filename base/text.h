/* Text that came from a user or a sandbox, made safe to show. Results are the caller's to free. */
#pragma once

#include "base/macros.h"

bool text_is_utf8(const char *text, size_t length);

/* For terminals: controls, direction overrides and bytes that are not UTF-8 become \xNN. */
char *text_escape(const char *text);

/* For JSON: each byte that is not UTF-8 becomes U+FFFD. */
char *text_to_utf8(const char *text);

/* Copies as much as fits, and always ends the string. */
void text_copy(char *to, size_t size, const char *from);
